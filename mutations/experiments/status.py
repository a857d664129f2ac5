from collections.abc import Iterator

from django.db.models import Q
from django.utils import timezone

from darwin_site.access.models import User
from darwin_site.core.reports import HOME_RECENT, HOME_ROWS, HomeItem
from mutations.experiments.models import Cause, Experiment, State
from mutations.targets.access import restrict


def home_items(user: User) -> Iterator[HomeItem]:
    recent = Q(state=State.RUNNING) | Q(ended_at__gt=timezone.now() - HOME_RECENT)
    rows = restrict(Experiment.objects.filter(recent), user, "target")
    for one in rows.select_related("target", "execution__manifest")[:HOME_ROWS]:
        is_harmful = one.stop_cause == Cause.HARM and not one.cleaned_up_at
        yield HomeItem(
            "running"
            if one.is_running
            else "regressed"
            if is_harmful and one.execution
            else "achieved",
            one.title,
            one.get_absolute_url(),
            one.target.name,
            one.finding,
            one.ended_at or one.started_at,
            one.headline,
            one.tone,
            result.evidence_class if (result := one.latest) else "measured",
        )
