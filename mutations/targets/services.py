"""Adding a target, and changing its settings and tasks."""

from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from django.core.exceptions import ValidationError
from django.utils.text import slugify

from darwin_site.access.actors import Actor, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from mutations.targets.models import Target
from mutations.targets.study import Task, dump_tasks


def find_target(name: str) -> Target:
    """By its slug, or by the name that it was added under."""
    if target := Target.objects.filter(slug__in=[name, slugify(name)]).first():
        return target
    known = ", ".join(Target.objects.values_list("slug", flat=True)[:20])
    hint = f"Known: {known}." if known else "Add it with `darwin target add`."
    raise Refusal("unknown_target", f"There is no target called {name!r}. {hint}")


def add_target(actor: Actor, name: str, **settings: Any) -> Target:
    require(actor, Role.ADMIN, "add a target")
    target = Target(name=name, slug=slugify(name)[:50], **settings)
    if not target.slug:
        raise Refusal("invalid_target", "A target's name needs a Latin letter or a digit in it.")
    if Target.objects.filter(slug=target.slug).exists():
        raise Refusal("target_exists", f"There is already a target called {target.slug}.")
    _validate(target)
    with audit.atomic():
        target.save()
        target.studies.create()
        audit.record(actor, "target.added", target, slug=target.slug)
    return target


def change_target(actor: Actor, target: Target, **settings: Any) -> None:
    require(actor, Role.ADMIN, "change a target")
    for name, value in settings.items():
        setattr(target, name, value)
    _validate(target)
    with audit.atomic():
        target.save(update_fields=list(settings))
        audit.record(actor, "target.changed", target, fields=sorted(settings))


def set_tasks(actor: Actor, target: Target, tasks: list[Task]) -> None:
    require(actor, Role.OPERATOR, "change a study's tasks")
    study = target.study
    study.definitions = dump_tasks(tasks)
    with audit.atomic():
        study.save(update_fields=["definitions"])
        audit.record(actor, "study.tasks_set", study, task_set=study.task_set_hash)


def _validate(target: Target) -> None:
    try:
        target.full_clean()
    except ValidationError as error:
        field, messages = next(iter(error.message_dict.items()))
        raise Refusal("invalid_target", f"{field}: {messages[0]}") from None
    if target.repository:
        if not target.is_sample:
            target.repository = str(_local_path(target.repository))
        target.open_repository().default_branch()


def _local_path(location: str) -> Path:
    if location.startswith("file://"):
        return Path(unquote(urlsplit(location).path))
    if "://" in location or location.startswith("git@"):
        raise Refusal(
            "unsupported_forge",
            "Darwin works with a git repository on this machine. Clone it, and give that path.",
        )
    return Path(location).expanduser().resolve()
