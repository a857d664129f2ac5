"""Filing an issue on a target's forge."""

from datetime import datetime

from darwin_site.errors import Refusal
from darwin_site.jobs.engine import JobRun
from mutations.delivery.descriptions import inert
from mutations.delivery.forges.factory import forge_of
from mutations.delivery.forges.hosted import HostedForge
from mutations.delivery.retries import retry_on_outage
from mutations.targets.models import Target


def open_issue(
    run: JobRun, target: Target, title: str, body: str, marker: str, since: datetime
) -> str:
    if not isinstance(forge := forge_of(target), HostedForge):
        raise Refusal("no_forge", f"The repository of {target} is not on GitHub or Gitea.")
    with retry_on_outage(run):
        return forge.open_issue(inert(title), inert(body), marker, since)
