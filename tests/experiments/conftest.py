import random
from datetime import timedelta

import pytest
from django.utils import timezone

from darwin_site.access.actors import System
from mutations.experiments import services
from mutations.experiments.flags import Person, evaluate
from mutations.experiments.rules.assignment import POSITIONS
from mutations.observations.ingest.pseudonyms import pseudonym
from mutations.observations.rules.exposures import properties_of
from mutations.targets.rules.study import StudyTask
from mutations.targets.services import add_tasks
from tests.observations.sessions import Visit
from tests.support.delivery import contract, shop  # noqa: F401
from tests.support.traffic import BUY

KEY = "one-page"
LONG_AGO = timedelta(days=5)


def add_task(target):
    if all(task.id != "buy" for task in target.study.tasks):
        add_tasks(System.COMMAND_LINE, target, [StudyTask.model_validate(BUY)])


def start(target, key=KEY, **options):
    add_task(target)
    return services.start(
        System.COMMAND_LINE, target, key, task="buy", now=timezone.now(), **options
    )


def started_long_ago(experiment):
    experiment.started_at = timezone.now() - LONG_AGO
    experiment.shares = [[experiment.started_at.isoformat(), experiment.share]]
    experiment.save()
    return experiment


def crowd(target, people, chance, flag=KEY):
    """Shoppers of the last days, who buy by the `chance` of the side that Darwin gives them."""
    draw, visits = random.Random(people), []
    for number in range(people):
        name = f"{flag}-{people}-{number}"
        began = timezone.now() - LONG_AGO * draw.uniform(0.3, 0.9)
        visit, is_on = Visit(name, start=began), False
        if flag:
            # The hash is keyed afresh in each run, and the verdict must not be.
            target.experiments.get(key=flag).assignments.create(
                participant=pseudonym(target.slug, f"person-{name}"),
                is_browser=True,
                position=draw.randrange(POSITIONS),
            )
            [given] = evaluate(target, Person(f"person-{name}"), flag)
            is_on = given.value
            if given.is_counted:
                visit.emit("exposed", **properties_of(flag, is_on))
        visit.go("/cart").click("pay")
        visits.append(visit.go("/thanks") if draw.random() < chance(is_on) else visit)
    return visits


@pytest.fixture
def experiment(target):
    return start(target)
