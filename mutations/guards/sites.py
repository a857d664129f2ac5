"""The addresses at which a trial's two sides answer."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings

from darwin_site import outbound
from darwin_site.errors import Refusal
from harness.origins import origin
from mutations.delivery import previewing, previews
from mutations.delivery.models import Round
from mutations.guards.models import Trial

MAX_SECONDS = 2 * 60 * 60
PROBE_SECONDS = 10


@contextmanager
def throwaway_preview(trial: Trial, round_: Round, sha: str) -> Iterator[str]:
    """Not the reviewer's own preview: skills write data, and that one may be on another host."""
    folder = settings.DARWIN_HOME / "previews" / trial.public_id
    try:
        yield previewing.serve(round_, sha, folder=folder, seconds=MAX_SECONDS)
    finally:
        previews.stop(folder)


def open_site(url: str) -> str:
    """A host's sign-in page would fail every skill, through no fault of the change."""
    if outbound.send("GET", url, seconds=PROBE_SECONDS).status in (401, 403):
        raise Refusal("preview_protected", "It asks for a sign-in, which skills cannot give.")
    return origin(url)
