"""What a target needs to run on Actions, and how to mend each part."""

import hashlib
from collections.abc import Iterator, Sequence

from darwin_site.core.reports import Diagnosis
from darwin_site.errors import Refusal
from darwin_site.lib.addresses import ingest_url, is_reachable_by_visitors
from mutations.delivery.actions.models import SECRET_NAME, secret_of
from mutations.delivery.forges.client import Declined
from mutations.delivery.forges.github import Workflow, secret_names
from mutations.onboarding.services import RUNNER, runner_files
from mutations.onboarding.workflows import EVOLVE, FOLDER, ROLLBACK, problem_with
from mutations.runner.agents import READY
from mutations.targets.models import RunsOn, Target
from mutations.targets.repository import Repository, as_refusal, current_base

NO_BRANCH = "no such branch"  # git allows no spaces in a name
RUN_INIT = "Run `darwin init --actions` in the repository, then commit and push."


def check_setup(target: Target) -> Iterator[Diagnosis]:
    if target.runs_on == RunsOn.ACTIONS:
        yield from _findings(target, EVOLVE, ROLLBACK)


def require_ready(target: Target, workflow: str) -> None:
    for finding in _findings(target, workflow):
        if finding.status == "broken":
            raise Refusal("actions_not_ready", f"{finding.detail} {finding.fix}")


def _findings(target: Target, *workflows: str) -> Iterator[Diagnosis]:
    yield _check_address()
    yield _check_secret(target)
    try:
        repository = target.open_repository()
        sha, _ = current_base(repository)
    except Refusal:  # the repository and the contract have findings of their own
        return
    yield _check_runner(repository, sha)
    yield _check_workflows(repository, sha, workflows)


def _check_address() -> Diagnosis:
    part = "Address for callbacks"
    if is_reachable_by_visitors():
        return Diagnosis(part, "ok", f"Workflows call Darwin at {ingest_url()}.")
    return Diagnosis(
        part,
        "broken",
        "Darwin has no public address, so a workflow on GitHub cannot reach it.",
        "Have a Darwin worker make the changes instead, under Setup, or set DARWIN_INGEST_URL.",
    )


def _check_secret(target: Target) -> Diagnosis:
    part, secret = "Callback secret", secret_of(target.repository)
    if secret is None:
        detail = "This repository has no callback secret."
        return Diagnosis(part, "broken", detail, "An admin makes one under Setup, GitHub Actions.")
    if secret.used_at is None:
        return Diagnosis(
            part, "ok", f"It is made. The first run will show that {SECRET_NAME} holds it."
        )
    return Diagnosis(part, "ok", "A workflow has signed with it.")


def check_with_github(target: Target) -> Iterator[Diagnosis]:
    if target.runs_on == RunsOn.ACTIONS and target.encrypted_token:
        yield _check_dispatch(target)
        if (names := secret_names(target)) is not None:
            yield _check_saved_secrets(target, names)


def _check_saved_secrets(target: Target, names: set[str]) -> Diagnosis:
    part, needed = "Actions secrets", [SECRET_NAME]
    agent = READY.get(target.coding_agent)
    if agent and "DARWIN_IMPLEMENTER_VARIABLES" not in names:
        needed.append(agent.key)
    if lacking := " or ".join(name for name in needed if name not in names):
        fix = f"Add it at {target.repository}/settings/secrets/actions and check again."
        return Diagnosis(part, "missing", f"GitHub has no {lacking}.", fix)
    return Diagnosis(part, "ok", f"GitHub has {' and '.join(needed)}.")


def _check_dispatch(target: Target) -> Diagnosis:
    """GitHub looks at the token and the workflow before the branch, so this starts nothing."""
    part = "Starting workflows"
    try:
        Workflow(target, EVOLVE).dispatch(NO_BRANCH, {})
    except Declined as declined:
        if declined.http_status != 422 or "trigger" in declined.said:  # as when it is disabled
            return Diagnosis(part, "broken", declined.message, _advice(EVOLVE, declined))
    return Diagnosis(part, "ok", f"The token may start {EVOLVE}.")


def explain_refusal(workflow: str, declined: Declined) -> Refusal:
    return Refusal("dispatch_refused", f"{declined.message} {_advice(workflow, declined)}")


def _advice(workflow: str, declined: Declined) -> str:
    if declined.http_status in (401, 403):
        return "The token needs write access to Actions."
    return f"{workflow} must be on the default branch, as `darwin init` wrote it, and be enabled."


@as_refusal()
def _check_runner(repository: Repository, sha: str) -> Diagnosis:
    part = "Runner"
    entries = repository.git.records("ls-tree", "-z", sha, "--", f"{RUNNER}/")
    present = {path: facts.split()[2] for facts, path in (one.split("\t", 1) for one in entries)}
    if f"{RUNNER}/actions.py" not in present:
        return Diagnosis(part, "broken", f"The default branch has no {RUNNER}.", RUN_INIT)
    if f"{RUNNER}/toolchains.py" not in present:
        detail = f"{RUNNER} is so old that its sandbox would show commands the machine's files."
        return Diagnosis(part, "broken", detail, RUN_INIT)
    modules = {path: text for path, text in runner_files().items() if path.endswith(".py")}
    if any(present.get(path) != _blob_id(text, like=sha) for path, text in modules.items()):
        detail = f"{RUNNER} is not that of this Darwin: it is from another version, or edited."
        return Diagnosis(part, "missing", detail, RUN_INIT)
    return Diagnosis(part, "ok", f"{RUNNER} is up to date.")


def _check_workflows(repository: Repository, sha: str, names: Sequence[str]) -> Diagnosis:
    part = "Workflows"
    for name in names:
        text = _text(repository, sha, f"{FOLDER}/{name}")
        if text is None:
            return Diagnosis(part, "broken", f"The default branch has no {name}.", RUN_INIT)
        if problem := problem_with(text):
            fix = "Undo that edit, or delete the file and run `darwin init --actions`."
            return Diagnosis(part, "broken", f"In {name}, {problem}.", fix)
    return Diagnosis(part, "ok", f"{' and '.join(names)} are on the default branch.")


def _blob_id(text: str, *, like: str) -> str:
    """The name that git gives a file, so that a whole folder is compared by one listing."""
    content = text.encode()
    blob = b"blob %d\0%s" % (len(content), content)
    return hashlib.new("sha1" if len(like) == 40 else "sha256", blob).hexdigest()


def _text(repository: Repository, sha: str, path: str) -> str | None:
    try:
        return repository.read(sha, path).decode(errors="replace")
    except Refusal:
        return None
