import pytest
from django.utils import timezone

from darwin_site.access.actors import System
from mutations.experiments import services
from mutations.targets.rules.study import StudyTask
from mutations.targets.services import add_tasks

BUY = {"id": "buy", "start": {"route": "/cart"}, "success": {"route": "/thanks"}}


def start(target, key="one-page", **options):
    if not target.study.tasks:
        add_tasks(System.COMMAND_LINE, target, [StudyTask.model_validate(BUY)])
    options.setdefault("now", timezone.now())
    return services.start(System.COMMAND_LINE, target, key, task="buy", **options)


@pytest.fixture
def experiment(target):
    return start(target)
