"""Whether a contract has passed a test as it now stands."""

from dataclasses import dataclass

from darwin_site.core.reports import Diagnosis
from darwin_site.lib.hashing import digest
from darwin_site.lib.wording import day
from mutations.rehearsals.models import Status
from mutations.targets.models import Purpose, RunsOn, Target
from mutations.targets.rules.contract import TargetContract

PART = "Target file"
ON_ACTIONS = "It ran on a Darwin worker, and GitHub Actions may have other programs."


@dataclass(frozen=True)
class Standing(Diagnosis):
    label: str = ""
    url: str = ""


def fingerprint(target: Target, contract: TargetContract) -> str:
    """Of all that a test's result rests on, but for the code, which changes every day."""
    variables = target.variables.filter(purpose=Purpose.VALIDATION)
    return digest(
        [
            contract.model_dump_json(),
            [target.repository, target.folder, target.allow_unsandboxed],
            [[variable.name, variable.encrypted_value] for variable in variables],
        ]
    )


def check_contract(target: Target, contract: TargetContract) -> Standing:
    press = f"Press Test this setup, or run `darwin target test {target.slug}`."
    # One that was stopped, or read no contract, shows nothing. The one before it stands.
    telling = target.rehearsals.exclude(status=Status.STOPPED)
    rehearsal = telling.exclude(status=Status.FAILED, fingerprint="").first()
    if rehearsal is None:
        detail = f"The target file on {contract.default_branch} is valid, but has never been run."
        return Standing(PART, "missing", detail, press, "Not tested")
    url = rehearsal.get_absolute_url()
    if rehearsal.is_running:
        return Standing(PART, "missing", "A test is under way.", "", "Testing", url)
    if rehearsal.fingerprint != fingerprint(target, contract):
        detail = "The target file, or a setting of its commands, has changed since its test."
        return Standing(PART, "missing", detail, press, "Not tested", url)
    steps = rehearsal.steps
    if rehearsal.status == Status.FAILED:
        fix = next((step.fix for step in steps if step.status == "failed"), "")
        where = ON_ACTIONS if target.runs_on == RunsOn.ACTIONS else ""
        return Standing(PART, "broken", f"{rehearsal.problem} {where}".strip(), fix, url=url)
    warnings = [step.detail for step in steps if step.status == "warning"]
    detail = " ".join([f"It passed its test on {day(rehearsal.created_at)}.", *warnings])
    return Standing(PART, "ok", detail, url=url)
