import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.core.reports import HOME_RECENT, HOME_ROWS, Diagnosis, HomeItem
from darwin_site.errors import Refusal
from darwin_site.jobs.models import Job
from mutations.delivery.forges import hosts
from mutations.delivery.forges.client import Declined, RepositorySettings, if_permitted
from mutations.delivery.forges.commits import BRANCH_PREFIX
from mutations.delivery.forges.factory import forge_of
from mutations.delivery.forges.hosted import HostedForge
from mutations.delivery.models import Execution, Round
from mutations.delivery.services.releases import release_key
from mutations.delivery.states import IN_REVIEW, SHIPPING, WORKING, State
from mutations.portfolio.models import Manifest, Origin
from mutations.runner.agents import READY, Agent
from mutations.runner.errors import RunnerError
from mutations.runner.sandbox import how_to_allow, sandbox
from mutations.runner.toolchains import Toolchains
from mutations.targets import mirrors
from mutations.targets.access import restrict
from mutations.targets.models import ForgeKind, Purpose, RunsOn, Target
from mutations.targets.repository import current_base
from mutations.targets.status import token_advice

SANDBOX = "Sandbox"
SANDBOX_SHOWS = "commands see only the system, their toolchains and their checkout"

TOKEN, RULES = "Token permissions", "Branch rules"
EXPIRY = "github-authentication-token-expiration"


def home_items(user: User) -> Iterator[HomeItem]:
    yield from _under_way(user)
    yield from _in_review(user)
    if user.has_role(Role.OPERATOR):
        yield from _failed(user)
        yield from _not_started(user)


def _under_way(user: User) -> Iterator[HomeItem]:
    moving = list(_executions(user, *WORKING, *SHIPPING)[:HOME_ROWS])
    jobs = Job.objects.active().filter(key__in=[release_key(each) for each in moving])
    attended = set(jobs.values_list("key", flat=True))
    for execution in moving:
        if execution.state in WORKING or release_key(execution) in attended:
            yield _item(execution, is_waiting=False)
        elif user.has_role(Role.REVIEWER):
            yield _item(execution, "The release has stalled. Resume it, or give it up.")
        else:
            yield _item(execution, "Stalled until a reviewer resumes it.", is_waiting=False)


def _in_review(user: User) -> Iterator[HomeItem]:
    own = Exists(Round.objects.filter(execution=OuterRef("pk"), started_by=user))
    for execution in _executions(user, *IN_REVIEW).annotate(is_own=own)[:HOME_ROWS]:
        if not user.has_role(Role.REVIEWER):
            yield _item(execution, "With the reviewers.", is_waiting=False)
        elif execution.is_own and execution.target.needs_second_person:
            yield _item(execution, "You started it, so another releases it.", is_waiting=False)
        else:
            yield _item(execution, "It waits for your review.")


def _failed(user: User) -> Iterator[HomeItem]:
    failed = _executions(user, State.FAILED)
    if not user.has_role(Role.REVIEWER):
        failed = failed.filter(reverts=None)
    return (_item(execution, execution.problem) for execution in failed[:HOME_ROWS])


def _not_started(user: User) -> Iterator[HomeItem]:
    recent = Manifest.objects.unstarted().filter(created_at__gt=timezone.now() - HOME_RECENT)
    approved = restrict(recent, user)
    light = approved.select_related("target", "analysis").defer("canonical", "analysis__canonical")
    for manifest in light[:HOME_ROWS]:
        url, place = manifest.get_absolute_url(), manifest.target.name
        is_agents = manifest.analysis.origin == Origin.AGENT
        detail = (
            "It waits for the patch of the agent that proposed it."
            if is_agents
            else "Implement it."
        )
        yield HomeItem(
            "waiting", manifest.title, url, place, detail, manifest.created_at, "Approved"
        )


def _executions(user: User, *states: State) -> QuerySet[Execution]:
    found = restrict(Execution.objects.filter(state__in=states).once_each(), user)
    return found.select_related("target", "manifest").defer("manifest__canonical")


def _item(execution: Execution, detail: str = "", *, is_waiting: bool = True) -> HomeItem:
    return HomeItem(
        "waiting" if is_waiting else "running",
        execution.title,
        execution.get_absolute_url(),
        execution.target.name,
        detail,
        execution.created_at,
        execution.get_state_display(),
        execution.tone,
    )


def sandbox_problem() -> str:
    """Why none works on this machine. Empty if one does."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            sandbox(Path(folder), Toolchains([os.environ]))
        except RunnerError as failure:
            return failure.message
    return ""


def health_checks() -> Iterator[Diagnosis]:
    if not (problem := sandbox_problem()):
        yield Diagnosis(SANDBOX, "ok", f"with bubblewrap, a target's {SANDBOX_SHOWS}")
        return
    allowed = ", ".join(
        Target.objects.filter(allow_unsandboxed=True).values_list("slug", flat=True)
    )
    others = f", except those of {allowed}, which can read Darwin's keys" if allowed else ""
    detail = f"{problem}, so no target's commands run here{others}"
    yield Diagnosis(SANDBOX, "missing", detail, how_to_allow("NAME"))


def check_sandbox(target: Target) -> Iterator[Diagnosis]:
    if not target.repository:
        return
    # With Redis, a worker may be on another machine or in another container than this page.
    runs_here = target.runs_on == RunsOn.WORKER and not settings.REDIS_URL
    problem = sandbox_problem() if runs_here else ""
    if target.allow_unsandboxed:
        when = f"without one, as {problem}" if problem else "without one wherever none works"
        detail = (
            f"Its commands run {when}. They can then do all that their machine's account can, "
            "which on a worker includes reading Darwin's keys."
        )
        yield Diagnosis(SANDBOX, "missing", detail, "An admin can require one in the settings.")
    elif problem:
        detail = f"Its commands do not run, as {problem}."
        yield Diagnosis(SANDBOX, "broken", detail, how_to_allow(target.slug))
    else:
        yield Diagnosis(
            SANDBOX, "ok", f"Its {SANDBOX_SHOWS}. Where no sandbox works, they do not run."
        )


def check_previews(target: Target) -> Iterator[Diagnosis]:
    """On a laptop, the reviewer is on the same machine, and there is nothing to say."""
    part = "Previews for reviewers"
    with suppress(Refusal):  # the repository has a finding of its own
        if not (settings.DARWIN_PUBLIC_URL and current_base(target.open_repository())[1].preview):
            return
        if address := settings.DARWIN_PREVIEW_URL:
            yield Diagnosis(part, "ok", f"They open at {address}, for people who see this target.")
        else:
            detail = "Darwin's own previews open only on the machine that runs the worker."
            fix = "To open them from anywhere, set `DARWIN_PREVIEW_URL` to a wildcard address."
            yield Diagnosis(part, "missing", detail, fix)


def check_coding_agent(target: Target) -> Iterator[Diagnosis]:
    if target.repository:
        agent = READY.get(target.coding_agent)
        yield _check_agent(target, agent) if agent else _check_command(target)


def _check_command(target: Target) -> Diagnosis:
    part = "Coding agent"
    if target.implementer_command:
        return Diagnosis(part, "ok", "A command is set.")
    detail = "None is set, so each change needs a person's patch or branch."
    return Diagnosis(
        part, "missing", detail, "Choose Codex or Claude Code, or give a command, in the settings."
    )


def _check_agent(target: Target, agent: Agent) -> Diagnosis:
    part = "Coding agent"
    if target.runs_on == RunsOn.ACTIONS:
        return Diagnosis(
            part, "ok", f"The workflow runs {agent.name}, with the Actions secret {agent.key}."
        )
    if not shutil.which(agent.program):
        fix = f"Run `{agent.install}` wherever a worker runs."
        return Diagnosis(part, "missing", f"{agent.name} is not on this machine's PATH.", fix)
    variables = target.variables.filter(purpose=Purpose.IMPLEMENTER)
    if not variables.filter(name__in=[agent.key, agent.address]).exists():
        fix = f"Under Variables, give the coding agent {agent.key}."
        return Diagnosis(part, "missing", f"{agent.name} has no key.", fix)
    return Diagnosis(part, "ok", f"{agent.name} is installed, and has its variables.")


def check_forge_access(target: Target) -> Iterator[Diagnosis]:
    """Whether the token and the branch's rules let Darwin work. Nothing is changed to find out."""
    forge = forge_of(target)
    if not isinstance(forge, HostedForge):
        return
    if not target.encrypted_token:
        detail = "With no token, Darwin can read this repository but not propose a change."
        yield Diagnosis(TOKEN, "missing", detail, token_advice(target))
        return
    try:
        reply = forge.api.read("")
    except Declined as declined:
        yield Diagnosis(TOKEN, "broken", declined.message, token_advice(target))
        return
    repository = target.open_repository()
    branch = repository.default_branch()
    with suppress(Refusal):  # the contract has a finding of its own
        branch = current_base(repository)[1].default_branch
    yield _check_token(forge, branch, expires=reply.headers.get(EXPIRY, "")[:10])
    settings = forge.api.parse(reply.body, RepositorySettings)
    yield _check_rules(forge, branch, settings)
    if settings.private:
        yield from _check_vercel(forge, repository.tip(branch))


def _check_vercel(forge: HostedForge, tip: str) -> Iterator[Diagnosis]:
    """Only Vercel knows who is on the team, so this says whom to look for there."""
    with if_permitted():
        if any(map(hosts.is_vercels, forge.statuses(tip))):
            detail = (
                "Vercel builds this private repository's commits only if their author is on its "
                f"team. Darwin's are by {forge.author()[0]}, and each squash commit is by the "
                "token's account. Make sure that it is a member, with its Git login connected."
            )
            yield Diagnosis("Vercel", "ok", detail)


def _check_token(forge: HostedForge, branch: str, *, expires: str) -> Diagnosis:
    target, api = forge.target, forge.api
    tip = target.open_repository().tip(branch)
    needed: dict[str, Callable[[], object]] = {
        "push branches": lambda: mirrors.try_push(target, f"{BRANCH_PREFIX}check", tip),
        # No forge opens one from a branch to itself, but each looks at the token first.
        "open pull requests": lambda: api.write(
            "POST", "/pulls", {"title": "Check", "head": branch, "base": branch}
        ),
    }
    useful: dict[str, Callable[[], object]] = {"read commit statuses": lambda: forge.statuses(tip)}
    if target.forge == ForgeKind.GITHUB:
        useful["read deployments"] = lambda: api.read("/deployments", per_page=1)
    if lacking := _lacking(needed):
        return Diagnosis(TOKEN, "broken", f"The token may not {lacking}.", token_advice(target))
    detail = "The token may push branches and open pull requests."
    if expires:
        detail += f" It expires on {expires}."
    if lacking := _lacking(useful):
        detail += f" It may not {lacking}, so Darwin can miss a check's result or a host's preview."
        return Diagnosis(TOKEN, "missing", detail, token_advice(target))
    return Diagnosis(TOKEN, "ok", detail)


def _lacking(attempts: dict[str, Callable[[], object]]) -> str:
    return " or ".join(name for name, attempt in attempts.items() if not _is_allowed(attempt))


def _is_allowed(attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except Refusal as refusal:
        if refusal.code in ("forge_forbidden", "forge_not_found", "token_refused"):
            return False
        if refusal.code != "forge_refused":
            raise
    return True


def _check_rules(forge: HostedForge, branch: str, settings: RepositorySettings) -> Diagnosis:
    page = f"{forge.target.repository}/settings"
    if settings.archived:
        return Diagnosis(RULES, "broken", "The repository is archived.", f"Unarchive it at {page}")
    rules = forge.rules(branch)
    if settings.allow_squash_merge is False and not rules.queue:
        detail = "Darwin releases by squash merge, which this repository does not allow."
        return Diagnosis(RULES, "broken", detail, f"Allow it at {page}")
    if rules.obstacles:
        return Diagnosis(RULES, "broken", f"{branch} is protected.", " ".join(rules.obstacles))
    if demands := rules.describe():
        return Diagnosis(RULES, "ok", f"A release to {branch} waits for {'; '.join(demands)}.")
    if rules.protected:
        return Diagnosis(RULES, "ok", f"{branch} is protected, and a release waits for its rules.")
    return Diagnosis(RULES, "ok", f"{branch} is not protected, so only Darwin's review guards it.")
