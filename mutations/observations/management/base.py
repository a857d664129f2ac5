from argparse import ArgumentParser, ArgumentTypeError
from datetime import date

from django.utils import timezone

from darwin_site.core.management.base import DarwinCommand
from mutations.observations.store import sealing, upkeep
from mutations.targets.models import Target
from mutations.targets.services import find_target


class EventsCommand(DarwinCommand):
    def ready_target(self, name: str) -> Target:
        """With its store's upkeep done, since somebody who only uses commands has no worker."""

        def report(done: int, total: int) -> None:
            if total < sealing.WORTH_A_FILE:
                return
            if not done:
                self.note(f"Moving {total:,} events into files. It is safe to interrupt.")
            self.note(f"{100 * done // total:3}%  {done:,} moved")

        target, now = find_target(name), timezone.now()
        if upkeep.is_due(target, now):
            upkeep.file_events(target, now, report)
        upkeep.sweep(target, now)
        return target


def add_period_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--source", help="real_user (or measured), automated or synthetic")
    parser.add_argument("--since", metavar="DATE", type=_day, help="the first day, in UTC")
    parser.add_argument("--until", metavar="DATE", type=_day, help="the last day, in UTC")


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError("give a date such as 2026-01-31") from None
