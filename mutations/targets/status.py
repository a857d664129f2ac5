import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace

from django.urls import reverse

from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.core.reports import Diagnosis, HomeItem
from darwin_site.errors import Refusal
from darwin_site.lib.wording import day_and_time
from mutations.targets.models import Connection, ForgeKind, Target
from mutations.targets.repository import current_base
from mutations.targets.rules.contract import TargetContract

Judge = Callable[[Target, TargetContract], Diagnosis]


def home_items(user: User) -> Iterator[HomeItem]:
    if Target.objects.visible_to(user).filter(is_sample=False).exists():
        return
    if user.has_role(Role.ADMIN):
        detail = "You get a snippet that shows where people struggle. It needs no model."
        yield HomeItem("start", "Add your application", reverse("targets:add"), detail=detail)
    elif not user.sees_all_targets:
        detail = "You see only those that you are given."
        title = "Ask an admin to give you a target"
        yield HomeItem("start", title, reverse("targets:list"), detail=detail)
    else:
        detail = "Darwin observes none of yours yet."
        title = "Ask an admin to add your application"
        yield HomeItem("start", title, reverse("targets:list"), detail=detail)


def health_checks() -> Iterator[Diagnosis]:
    from mutations import checklist  # which imports the apps above this one

    if git := shutil.which("git"):
        yield Diagnosis("git", "ok", git)
    else:
        yield Diagnosis("git", "broken", "not found", "Install git and put it on PATH.")
        return
    for target in Target.objects.exclude(repository=""):
        for finding in checklist.check_repository(target):
            # One target's trouble does not stop Darwin from working.
            status = "missing" if finding.status == "broken" else finding.status
            part = f"Target {target.slug}, {finding.part.lower()}"
            yield Diagnosis(part, status, finding.detail, finding.fix)


def check_repository(target: Target, judge: Judge) -> list[Diagnosis]:
    part = "Repository"
    if not target.repository:
        fix = "Add its repository in the settings."
        return [
            Diagnosis(part, "missing", "Darwin can observe this target but not change it.", fix)
        ]
    if not target.is_hosted:
        return [_check_contract(target, "Repository and target file", judge)]
    connection = Connection.objects.filter(target=target).first() or Connection()
    if problem := connection.fetch_problem:
        return [
            Diagnosis(part, "broken", problem, token_advice(target) if "token" in problem else "")
        ]
    if not (connection.fetched_at and target.is_fetched):
        return [
            Diagnosis(part, "missing", "Not fetched yet. A worker does that in the background.")
        ]
    detail = f"Darwin has a copy of {target.repository}, and keeps it fresh."
    if target.repository.startswith("http://"):
        detail += " The connection is not encrypted, so use it only on a network that you trust."
    return [
        Diagnosis(part, "ok", detail),
        *(Diagnosis(**finding) for finding in connection.findings),
        _check_contract(target, "Target file", judge),
    ]


def token_advice(target: Target) -> str:
    remote = target.remote
    if target.forge == ForgeKind.GITEA:
        return (
            "Make a token with write access to repository and issue, for an account that may "
            f"write here, at {remote.site}/user/settings/applications and enter it in the settings."
        )
    return (
        f"Make a token for {remote.full_name} that writes Contents, Pull requests and Workflows, "
        f"and reads Actions, Commit statuses and Deployments, at {remote.site}/settings/"
        "personal-access-tokens/new and enter it in the settings."
    )


def _check_contract(target: Target, part: str, judge: Judge) -> Diagnosis:
    try:
        _, contract = current_base(target.open_repository())
    except Refusal as refusal:
        return Diagnosis(part, "missing", refusal.message)
    return replace(judge(target, contract), part=part)


def check_deployment(target: Target) -> Diagnosis:
    part = "Deployment metadata"
    if not (target.production_url or target.version_url):
        detail = "With no production address, no release can be verified."
        return Diagnosis(part, "missing", detail, "Add it in the settings.")
    if target.production_problem:
        fix = "Check the address, and that the build adds the two tags that darwin init prints."
        return Diagnosis(part, "broken", target.production_problem, fix)
    if deployment := target.deployments.current():
        since = day_and_time(deployment.verified_at)
        return Diagnosis(part, "ok", f"Production has run its present version since {since}.")
    return Diagnosis(part, "missing", "Not checked yet. Darwin asks production every minute.")


def check_tasks(target: Target) -> Diagnosis:
    if count := len(target.study.definitions):
        return Diagnosis("Tasks", "ok", f"{count} defined.")
    return Diagnosis("Tasks", "missing", "None is defined.", "Say what people come here to do.")
