from typing import Any

from django.core.management.base import CommandParser
from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.audit import log as audit
from darwin_site.core.management.base import add_json_flag
from darwin_site.errors import Conflict
from darwin_site.lib.wording import count
from mutations.experiments import services
from mutations.experiments.models import Experiment, Measure
from mutations.experiments.rules.assignment import EVEN
from mutations.observations.management.base import EventsCommand, add_period_arguments
from mutations.observations.queries import funnels, reports
from mutations.observations.store import summaries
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
        compare = verbs.add_parser("compare", help="judge an experiment that any tool assigned")
        compare.add_argument("name")
        compare.add_argument(
            "--by", metavar="PROPERTY", required=True, help="a flag, or a property that is kept"
        )
        compare.add_argument("--control", metavar="VALUE", required=True)
        compare.add_argument("--task", required=True)
        compare.add_argument(
            "--split", metavar="A=50,B=50", default="", help="the intended weights (default: even)"
        )
        compare.add_argument("--measure", choices=Measure.values, default=Measure.COMPLETION.value)
        add_period_arguments(compare)
        add_json_flag(compare)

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
            if options["widen"] and not experiment.widens:
                self.note("--widen counts only at the first start. To widen now, give --share.")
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
        people, days = experiment.planned_people, experiment.planned_days
        plan = "Too few have lately tried the task to plan from, so it runs until it is clear."
        if experiment.share == 100:
            plan = "That leaves no control, so no newcomer is counted."
        elif people and days:
            plan = f"It needs up to {people:,} people a side, or about {count(days, 'day')}."
        self._report(experiment, f"{key} is on for {experiment.share}% of people. {plan}", options)

    def stop(self, name: str, key: str, **options: Any) -> None:
        experiment = services.find_experiment(find_target(name), key)
        services.stop(ACTOR, experiment, now=timezone.now())
        self._report(experiment, f"{key} is off for everybody.", options)

    def compare(self, name: str, **options: Any) -> None:
        from mutations.experiments import analysis  # NumPy is slow to load

        target, now = self.ready_target(name), timezone.now()
        period = {key: options[key] for key in ("source", "since", "until")}
        selection = funnels.selection_asked(target, **period)
        definitions = summaries.definitions_of(target.study)
        summary = summaries.current(target, selection.source, definitions, now=now)
        asked = {key: options[key] for key in ("by", "control", "task", "split", "measure")}
        result = analysis.compare(target, reports.rows_of(summary, selection, now), **asked)
        if options["json"]:
            self.print_json(result.model_dump(mode="json"))
            return
        lines = [f"{result.verdict.capitalize()}. {result.summary}.", ""]
        for arm in result.arms:
            rate = f" ({arm.successes / arm.people:.1%})" if arm.people else ""
            lines.append(
                f"{arm.variant}: {arm.successes:,} of {arm.people:,} completed{rate}; "
                f"{arm.exposed:,} exposed"
            )
        notes = [result.harm, *result.limitations, *map(str, result.shortfalls)]
        self.stdout.write("\n".join([*lines, "", *filter(None, notes)]).rstrip())

    def _report(self, experiment: Experiment, sentence: str, options: dict[str, Any]) -> None:
        if not options["json"]:
            self.stdout.write(sentence)
            return
        named = ("key", "task", "measure", "state", "share")
        plan = {"people": experiment.planned_people, "days": experiment.planned_days}
        self.print_json({name: getattr(experiment, name) for name in named} | {"plan": plan})
