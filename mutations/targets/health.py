"""Each part of a target's set-up, and how to mend it. Nothing here uses the network."""

import shutil
from collections.abc import Iterator
from dataclasses import replace

from darwin_site.errors import Refusal
from darwin_site.registry import Finding, Hook
from mutations.targets.contract import current_base
from mutations.targets.models import Connection, ForgeKind, Target

extra_checks = Hook()
"""Functions from a target to `Finding`s for its Setup page. They must not use the network."""

forge_checks = Hook()
"""Functions from a hosted target to `Finding`s. They run in a job, and may ask the forge."""

setup_sections = Hook()
"""Functions from a target to the names of templates that its Setup page includes."""


def check() -> Iterator[Finding]:
    if git := shutil.which("git"):
        yield Finding("git", "ok", git)
    else:
        yield Finding("git", "broken", "not found", "Install git and put it on PATH.")
        return
    for target in Target.objects.exclude(repository=""):
        for finding in check_repository(target):
            # One target's trouble does not stop Darwin from working.
            status = "missing" if finding.status == "broken" else finding.status
            part = f"Target {target.slug}, {finding.part.lower()}"
            yield replace(finding, part=part, status=status)


def check_target(target: Target) -> list[Finding]:
    own = [*check_repository(target), _check_deployment(target), _check_tasks(target)]
    return [*own, *(finding for check in extra_checks for finding in check(target))]


def sections_of(target: Target) -> list[str]:
    return [template for templates in setup_sections for template in templates(target)]


def check_repository(target: Target) -> list[Finding]:
    part = "Repository"
    if not target.repository:
        fix = "Add its repository in the settings."
        return [Finding(part, "missing", "Darwin can observe this target but not change it.", fix)]
    if not target.is_hosted:
        return [_check_contract(target, "Repository and contract")]
    connection = Connection.objects.filter(target=target).first() or Connection()
    if problem := connection.fetch_problem:
        return [
            Finding(part, "broken", problem, token_advice(target) if "token" in problem else "")
        ]
    if not (connection.fetched_at and target.is_fetched):
        return [Finding(part, "missing", "Not fetched yet. A worker does that in the background.")]
    detail = f"Darwin has a copy of {target.repository}, and keeps it fresh."
    if target.repository.startswith("http://"):
        detail += " The connection is not encrypted, so use it only on a network that you trust."
    return [
        Finding(part, "ok", detail),
        *(Finding(**finding) for finding in connection.findings),
        _check_contract(target, "Contract"),
    ]


def token_advice(target: Target) -> str:
    remote = target.remote
    if target.forge == ForgeKind.GITEA:
        return (
            "Make a token with write access to repository and issue, for an account that may "
            f"write here, at {remote.site}/user/settings/applications and enter it in the settings."
        )
    return (
        f"Make a token for {remote.full_name} that writes Contents and Pull requests, and reads "
        f"Actions, Commit statuses and Deployments, at {remote.site}/settings/"
        "personal-access-tokens/new and enter it in the settings."
    )


def _check_contract(target: Target, part: str) -> Finding:
    try:
        sha, contract = current_base(target.open_repository())
    except Refusal as refusal:
        return Finding(part, "missing", refusal.message)
    return Finding(
        part, "ok", f"{contract.default_branch} is at {sha[:12]}, with a valid contract."
    )


def _check_deployment(target: Target) -> Finding:
    part = "Deployment metadata"
    if not (target.production_url or target.version_url):
        detail = "With no production address, no release can be verified."
        return Finding(part, "missing", detail, "Add it in the settings.")
    if target.production_problem:
        fix = "Check the address, and that the build adds the two tags that darwin init prints."
        return Finding(part, "broken", target.production_problem, fix)
    if deployment := target.deployments.current():
        commit = deployment.commit_sha[:12]
        return Finding(part, "ok", f"Production runs version {deployment}, commit {commit}.")
    return Finding(part, "missing", "Not checked yet. Darwin asks production every minute.")


def _check_tasks(target: Target) -> Finding:
    if count := len(target.study.definitions):
        return Finding("Tasks", "ok", f"{count} defined.")
    return Finding("Tasks", "missing", "None is defined.", "Say what people come here to do.")
