from darwin_site.access.actors import Actor, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from mutations.observations.labels.models import Label
from mutations.observations.labels.naming import clean_label
from mutations.observations.privacy import is_name
from mutations.targets.models import Target

MAX_LABELS = 2_000


def labels_of(target: Target) -> dict[str, str]:
    """From a control's id to its label."""
    return dict(target.labels.values_list("control", "text"))


def set_label(actor: Actor, target: Target, control: str, text: str) -> str:
    """Give the text as it is kept. An empty one removes the label."""
    require(actor, Role.OPERATOR, "label a control")
    if not is_name(control):
        raise Refusal("invalid_control", "That is not the id of a control.")
    text = clean_label(text)
    with audit.atomic():
        # One writer for each target at a time, so that the limit holds.
        Target.objects.select_for_update(no_key=True).values("pk").get(pk=target.pk)
        label = target.labels.filter(control=control).first()
        label = label or Label(target=target, control=control)
        if text == label.text:
            return text
        if not label.pk and target.labels.count() >= MAX_LABELS:
            raise Refusal(
                "too_many_labels",
                f"A target may have {MAX_LABELS:,} labels. Remove some that are no longer in use.",
            )
        audit.record(actor, "label.set" if text else "label.removed", label, target=target.slug)
        label.text = text
        if text:
            label.save()
        else:
            label.delete()
    return text
