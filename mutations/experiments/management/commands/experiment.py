from typing import Any

from django.core.management.base import CommandParser
from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.audit import log as audit
from darwin_site.core.management.base import add_json_flag
from darwin_site.errors import Conflict
from mutations.experiments import services
from mutations.experiments.models import Experiment, Measure
from mutations.experiments.rules.assignment import EVEN
from mutations.observations.management.base import EventsCommand
from mutations.targets.services import find_target

ACTOR = System.COMMAND_LINE


class Command(EventsCommand):
    help = "Run randomised experiments, and judge them."

    def add_arguments(self, parser: CommandParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        start = verbs.add_parser("start", help="switch a flag on for some people, or for more")
        stop = verbs.add_parser("stop", help="switch a flag off for everybody")
        for verb in (start, stop):
            verb.add_argument("name")
            verb.add_argument("key", help="the flag's name in the application")
            add_json_flag(verb)
        start.add_argument("--task", required=True, help="the task by which it is judged")
        start.add_argument(
            "--share", type=int, metavar="PERCENT", help=f"who gets the change (default: {EVEN})"
        )
        start.add_argument("--measure", choices=Measure.values, help="default: completion")
        start.add_argument(
            "--effect",
            type=float,
            metavar="PERCENT",
            help="the smallest gain worth finding, relative to today's figure",
        )
        start.add_argument(
            "--widen", action="store_true", help="widen to half while nothing is harmed"
        )

    def handle(self, *args: Any, verb: str, **options: Any) -> None:
        getattr(self, verb)(**options)

    def start(self, name: str, key: str, task: str, share: int | None, **options: Any) -> None:
        """Given again, it widens the experiment or switches it back on."""
        target, now = find_target(name), timezone.now()
        effect = options["effect"] and options["effect"] / 100
        if experiment := target.experiments.filter(key=key).first():
            chosen = {"task": task, "measure": options["measure"], "smallest_effect": effect}
            if any(new not in (None, getattr(experiment, field)) for field, new in chosen.items()):
                raise Conflict(
                    "measure_fixed",
                    f"{key} is judged by the {experiment.measure} of {experiment.task}, as chosen "
                    "before its start. To measure otherwise, start one with a new key.",
                )
            with audit.atomic():
                services.resume(ACTOR, experiment, now=now)
                if share is not None:
                    services.widen(ACTOR, experiment, share, now=now)
        else:
            experiment = services.start(
                ACTOR,
                target,
                key,
                task=task,
                share=EVEN if share is None else share,
                measure=options["measure"] or Measure.COMPLETION,
                smallest_effect=effect,
                widens=options["widen"],
                now=now,
            )
        self._report(experiment, f"{key} is on for {experiment.share}% of people.", options)

    def stop(self, name: str, key: str, **options: Any) -> None:
        experiment = services.find_experiment(find_target(name), key)
        services.stop(ACTOR, experiment, now=timezone.now())
        self._report(experiment, f"{key} is off for everybody.", options)

    def _report(self, experiment: Experiment, sentence: str, options: dict[str, Any]) -> None:
        if not options["json"]:
            self.stdout.write(sentence)
            return
        named = ("key", "task", "measure", "state", "share")
        plan = {"people": experiment.planned_people, "days": experiment.planned_days}
        self.print_json({name: getattr(experiment, name) for name in named} | {"plan": plan})
