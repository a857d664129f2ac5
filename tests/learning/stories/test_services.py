import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.db import connection
from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.errors import Forbidden, Refusal
from learning.models import Exchange, Lane
from learning.stories import services
from learning.stories.models import StoredStory
from learning.stories.queries import get_story_batch
from learning.stories.rules import Split, Story, read_story
from learning.stories.services import close_story, store_story
from tests.learning.stories.support import CHECKOUT, saying, step, story_of
from tests.support.site import darwin

pytestmark = pytest.mark.usefixtures("stories_on", "db")


def store(story, actor=System.DARWIN):
    return store_story(actor, story, now=timezone.now(), backends=saying(None))


@pytest.fixture
def file(tmp_path):
    return tmp_path / "stories" / "checkout_flow.jsonl"


def filed(file):
    return [Story.model_validate_json(line).story_id for line in file.read_text().splitlines()]


def test_a_story_comes_back_as_it_was_stored(file):
    times = {"created_at": "2026-03-01T09:30:00Z", "closed_at": "2026-03-01T11:31:00+02:00"}
    story = story_of("paid", {"note": "a\x00b\u2028c"}, context={"plan": "pro"}, **times)
    split = store(story).story.split
    assert list(get_story_batch("checkout_flow", split)) == [story]
    assert [read_story(json.loads(line)) for line in file.read_text().splitlines()] == [story]


def test_storing_a_story_twice_stores_and_teaches_it_once(task, file):
    first, second = store(story_of(*CHECKOUT)), store(story_of(*CHECKOUT))
    assert (first.is_new, first.taught, second.is_new, second.taught) == (True, 3, False, 0)
    assert filed(file) == ["order-1"]
    assert Exchange.objects.count() == 3


@pytest.mark.parametrize(
    "other",
    [
        story_of("refund"),
        story_of("paid", "refund"),
        story_of("paid", context={"plan": "pro"}),
        story_of("paid", story_type="support_flow"),
    ],
)
def test_a_different_story_with_the_same_id_is_refused(other):
    store(story_of("paid"))
    with pytest.raises(Refusal, match="story_id") as refused:
        store(other)
    assert refused.value.code == "story_conflict"


def test_every_story_is_in_exactly_one_split():
    ids = [f"order-{number}" for number in range(30)]
    for story_id in ids:
        store(story_of("paid", story_id=story_id))
    batches = [[one.story_id for one in get_story_batch("checkout_flow", s)] for s in Split]
    assert all(batches)
    assert sorted(story_id for batch in batches for story_id in batch) == sorted(ids)
    with pytest.raises(Refusal, match="train, val or test"):
        get_story_batch("checkout_flow", "dev")


def test_secrets_reach_neither_the_database_nor_the_file(task, file):
    sent = story_of("paid", context={"email": "zedekiah@example.com"}).model_dump()
    sent["steps"][0] |= {
        "input_data": {"text": "I am zedekiah@example.com, card 4111 1111 1111 1111"},
        "metadata": {"password": "zedekiah2"},
    }
    store(read_story(sent))
    kept = file.read_text() + str(list(Exchange.objects.values("input", "context", "briefing")))
    assert "zedek" not in kept
    assert "4111 1" not in kept
    assert "[EMAIL_1]" in kept


def test_only_the_teachers_valid_steps_become_examples(task):
    sent = story_of("paid", "refund", "dance", "paid").model_dump()
    sent["steps"][1]["model_used"] = "local"
    sent["steps"][3]["task_type"] = "unheard_of"
    receipt = store(read_story(sent))
    assert [one.teacher_output for one in Exchange.objects.all()] == ["paid"]
    assert "schema" in receipt.untaught["3"]
    assert "no workload called unheard_of" in receipt.untaught["4"]


def test_stored_stories_train_a_student_but_never_earn_it_autonomy(task):
    for number in range(14):
        store(story_of(*CHECKOUT, story_id=f"order-{number}"))
    lane = Lane.objects.get(story_type="checkout_flow")
    assert (lane.phase, lane.windows.count()) == ("coaching", 0)


def test_a_routed_story_takes_its_remaining_steps_and_closes(task, file):
    step("order-1", "ask_address")
    assert not file.exists()
    receipt = store(story_of(*CHECKOUT))
    assert (receipt.story.length, receipt.taught, filed(file)) == (3, 2, ["order-1"])
    assert not store(story_of(*CHECKOUT)).is_new


@pytest.mark.parametrize("damage", [lambda text: text + '{"story_id": "hal', lambda text: text[:9]])
def test_the_next_writer_mends_a_torn_file(file, damage):
    store(story_of("paid"))
    file.write_text(damage(file.read_text()))
    store(story_of("paid", story_id="order-2"))
    assert filed(file) == ["order-1", "order-2"]


def test_a_file_that_cannot_be_written_loses_no_story(file, caplog):
    file.parent.write_text("in the way")
    assert store(story_of("paid")).is_new
    assert "darwin stories rebuild" in caplog.text
    file.parent.unlink()
    assert darwin("stories", "rebuild", "--json") == {"story_types": {"checkout_flow": 1}}
    assert filed(file) == ["order-1"]


def test_concurrent_writers_never_tear_the_file(transactional_db, file):
    long = {"note": "word " * 3_000}  # more than one buffer's worth
    together = threading.Barrier(4)
    store(story_of("paid"))

    def write(writer):
        try:
            together.wait()
            for number in range(5):
                store(story_of(long, story_id=f"own-{writer}-{number}"))
                store(story_of(long, story_id=f"shared-{number}"))
        finally:
            connection.close()

    # Mending replaces the file, and would hide a tear. This handle stays on the first one.
    with file.open() as unmended, ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
        assert unmended.read() == file.read_text()
    assert sorted(filed(file)) == sorted(StoredStory.objects.values_list("story_id", flat=True))
    assert len(filed(file)) == 26


@pytest.mark.stack
def test_abandoned_stories_close_and_old_ones_leave_the_file(task, file):
    now = timezone.now()
    services.add_journey_type(System.DARWIN, "checkout_flow", keep_days=7)
    step("old", "paid", now=now - timedelta(days=8))
    close_story(System.DARWIN, "old", now=now - timedelta(days=8))
    step("abandoned", "ask_address", now=now - timedelta(days=2))
    step("going", "ask_address")
    services.tidy(now)
    assert filed(file) == ["abandoned"]
    assert StoredStory.objects.get(closed_at=None).story_id == "going"


def test_import_is_harmless_twice(task, tmp_path):
    source = tmp_path / "in.jsonl"
    source.write_bytes(story_of(*CHECKOUT).as_line())
    assert darwin("stories", "import", source, "--json") == {"stories": 1, "stored": 1, "taught": 3}
    assert "Stored 0 of 1" in darwin("stories", "import", source)


def test_types_that_would_share_a_file_are_refused():
    store(story_of("paid"))
    with pytest.raises(Refusal, match="differs only in case"):
        store(story_of("paid", story_id="order-2", story_type="Checkout_Flow"))


def test_a_viewer_cannot_store(viewer):
    with pytest.raises(Forbidden):
        store(story_of("paid"), viewer)


def test_with_stories_off_nothing_is_stored(settings):
    settings.STORY_LEARNING_ENABLED = False
    with pytest.raises(Refusal, match="Story learning is off"):
        store(story_of("paid"))
    with pytest.raises(CommandError, match="STORY_LEARNING_ENABLED"):
        darwin("stories", "rebuild")
    assert not StoredStory.objects.exists()
