"""The job that builds two packs also compares them, so that no page has to."""

import pytest
from django.core.cache import cache
from django.utils import timezone

from darwin_site.access.actors import System
from mutations.genome import tasks
from mutations.genome.models import PairResult
from mutations.genome.services import comparisons
from mutations.observations.retention.services.erasure import erase_participant
from tests.support.site import run_jobs
from tests.support.traffic import BUY, shoppers

PAIR = comparisons.Pair("1", "2", "measured")


@pytest.mark.stack
def test_the_page_shows_what_the_job_found_until_a_name_is_erased(traffic, target, monkeypatch):
    traffic.define(BUY)
    before = [visit.signal("dead_click", "help") for visit in shoppers("1", 40, 0.2)]
    traffic.load(before, shoppers("2", 40, 0.9))
    tasks.start_comparing(System.COMMAND_LINE, target, PAIR)
    run_jobs()
    cache.clear()

    with monkeypatch.context() as patch:
        patch.delattr(comparisons, "compare_packs")
        stored = comparisons.latest_report(target, PAIR, now=timezone.now()).report
    fitness, changes = comparisons._result(*target.packs.order_by("app_version"))
    assert fitness.numbers.verdict == "improved"
    assert changes
    assert (stored.fitness, stored.signals) == (fitness, changes)

    erase_participant(System.COMMAND_LINE, target, "person-1-0", also_called=["annlee"])
    run_jobs()
    assert not PairResult.objects.exists()
    assert comparisons.latest_report(target, PAIR, now=timezone.now()).report.fitness.numbers
