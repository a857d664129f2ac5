import json
import re
from datetime import timedelta
from html import unescape

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.gateway.models import ModelCall
from learning import samples
from learning.forms import LearningTaskForm
from learning.models import Exchange, Lane, Task
from learning.services import router
from learning.services.definitions import add_task
from learning.status import home_items
from learning.stories import services
from learning.stories.models import JourneyType
from learning.stories.services import store_story
from tests.learning.stories.support import saying, step, story_of
from tests.support.site import audited, signed_in

NEW_TASK = {
    "name": "triage",
    "answer": "labels",
    "labels": "billing\r\n bug \r\n\r\nbilling",
    "quality_target": 0.975,
    "traffic_days": 30,
}
QUEUE = "/learning/disagreements/"
MARKUP = "<b>bold</b>"


def disagreement(text, task_name="next_action", teacher="paid", student="refund"):
    given = router.run(System.DARWIN, task_name, text, now=timezone.now(), backends=saying(teacher))
    Exchange.objects.filter(pk=given.exchange.pk).update(student_output=student, score=0)
    return given.exchange


def settle(client, page, **fields):
    address = unescape(re.search(r'action="(\?[^"]*)"', page.text)[1])
    return client.post(QUEUE + address, fields, follow=True)


def test_an_admin_adds_and_edits_a_task(admin):
    client = signed_in(admin)
    assert "No workloads yet" in client.get("/learning/", follow=True).text
    page = client.post("/learning/new-task/", NEW_TASK | {"graduate": 0.9}, follow=True)
    assert "0 of the 50 examples" in page.text
    assert 'model="triage"' in unescape(page.text)
    task = Task.objects.get()
    assert (task.output_schema["enum"], task.thresholds) == (["billing", "bug"], {"graduate": 0.9})
    changed = NEW_TASK | {"student_kind": "linear", "evaluator": "exact", "window": 20}
    client.post("/learning/tasks/triage/edit/", changed)
    assert Task.objects.get().thresholds == {"window": 20}


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string", "enum": ["a", "b"]},
        {"type": "string", "enum": ["two\nlines", " b"]},
        {"type": "object", "properties": {"urgent": {"type": "boolean"}}},
        {"type": "string"},
    ],
)
def test_saving_an_untouched_form_changes_nothing(admin, schema):
    thresholds = {"window": 20, "story_types": {"checkout_flow": {"windows": 5}}}
    more = {"instructions": "One.\nTwo.", "thresholds": thresholds, "student_kind": "linear"}
    task = add_task(admin, "triage", output_schema=schema, **more)
    shown = {field.name: field.value() for field in LearningTaskForm(None, task)}
    sent = {name: str(one).replace("\n", "\r\n") for name, one in shown.items() if one is not None}
    assert signed_in(admin).post("/learning/tasks/triage/edit/", sent).status_code == 302
    assert not audited("task.changed")


def test_a_bad_task_is_explained_and_what_was_typed_is_kept(admin):
    client = signed_in(admin)
    for change, cause in [
        ({"labels": "billing"}, "at least two labels"),
        ({"answer": "schema", "schema": "{"}, "not plain JSON"),
        ({"answer": "schema", "schema": "[]"}, "must be a JSON Schema"),
        ({"answer": "text"}, "needs an Ollama profile"),
        ({"graduate": 0.2}, "demote"),
    ]:
        page = client.post("/learning/new-task/", NEW_TASK | change)
        assert cause in page.text
        assert 'value="triage"' in page.text
    assert not Task.objects.exists()


def test_an_admin_declares_where_a_journey_ends_and_old_stories_are_scored_by_it(admin, stories_on):
    story = story_of("ask_address", "ask_address", {"action": "paid", "note": MARKUP})
    address = store_story(admin, story, now=timezone.now()).story.get_absolute_url()
    client = signed_in(admin)
    reached = "Goal reached"
    assert reached not in client.get(address).text
    fields = {"terminal_states": "paid", "goal_completion": 2, "windows": 5}
    client.post("/learning/journeys/checkout_flow/edit/", fields)
    page = client.get(address)
    assert page.context["evaluation"].score == pytest.approx((2 + 2 / 3 + 2 / 3 + 1) / 5)
    assert all(words in page.text for words in (reached, "Repeated", "&lt;b&gt;bold"))
    assert JourneyType.objects.get().thresholds == {"windows": 5}
    assert "has this name" in client.post("/learning/new-journey/", {"name": "CHECKOUT_flow"}).text


def test_the_queue_moves_on_as_each_is_settled_or_skipped(operator, task):
    oldest, skipped, second, newest = (disagreement(f"{MARKUP} {number}") for number in range(4))
    client = signed_in(operator)
    page = client.get(QUEUE)
    assert MARKUP not in page.text
    latecomer = disagreement("It arrives while the page is open")
    page = settle(client, page, choice="student")
    assert "Give the right answer" in settle(client, page, choice="other").text
    page = settle(client, page, choice="other", other="replace")
    assert page.context["exchange"] == skipped
    page = settle(client, client.get(f"{QUEUE}?after={skipped.public_id}"), choice="teacher")
    assert "That was the oldest" in page.text
    assert dict(Exchange.objects.values_list("pk", "corrected_output")) == {
        newest.pk: "refund",
        second.pk: "replace",
        oldest.pk: "paid",
        skipped.pk: None,
        latecomer.pk: None,
    }


def test_a_structured_correction_must_fit_the_schema(operator):
    schema = {"type": "object", "properties": {"urgent": {"type": "boolean"}}}
    add_task(System.DARWIN, "triage", output_schema=schema)
    exchange = disagreement("Help", "triage", {"urgent": True}, {"urgent": False})
    client, address = signed_in(operator), f"/learning/requests/{exchange.public_id}/"
    assert (
        "does not fit" in client.post(address, {"choice": "other", "other": '{"urgent": 1}'}).text
    )
    client.post(address, {"choice": "other", "other": '{"urgent": false}'})
    [line] = client.get("/learning/tasks/triage/examples.jsonl").streaming_content
    assert json.loads(line)["messages"][-1]["content"] == '{"urgent": false}'


def test_a_typed_answer_does_not_keep_the_browsers_line_ends(operator):
    add_task(System.DARWIN, "reply", output_schema={"type": "string"}, student_kind="linear")
    exchange = disagreement("Help", "reply", "Hello", "Hi")
    typed = {"choice": "other", "other": "Hello,\r\nSam"}
    signed_in(operator).post(f"/learning/requests/{exchange.public_id}/", typed)
    exchange.refresh_from_db()
    assert exchange.corrected_output == "Hello,\nSam"


def test_a_viewer_looks_and_changes_nothing(viewer, operator, task, stories_on):
    exchange = disagreement("Help")
    services.add_journey_type(System.DARWIN, "checkout_flow")
    client = signed_in(viewer)
    assert "needs the operator role" in client.get(QUEUE).text
    refused = [
        client.post(f"/learning/requests/{exchange.public_id}/", {"choice": "student"}),
        client.post("/learning/new-task/", NEW_TASK),
        client.post("/learning/new-journey/", {"name": "other"}),
        client.post("/learning/tasks/next_action/train/"),
        client.get("/learning/tasks/next_action/examples.jsonl"),
        client.get("/learning/journeys/checkout_flow/stories.jsonl"),
    ]
    assert {one.status_code for one in refused} == {403}
    assert not list(home_items(viewer))
    assert [one.title for one in home_items(operator)] == ["Settle 1 disagreement of next_action"]


def test_with_stories_off_the_pages_say_so(viewer, task, stories_on, settings):
    step("order-1", "paid")
    settings.STORY_LEARNING_ENABLED = False
    client = signed_in(viewer)
    for address in ("/learning/journeys/", "/learning/journeys/checkout_flow/"):
        assert "Story learning is off" in client.get(address).text
    assert "checkout_flow" not in client.get("/learning/tasks/").text


@pytest.mark.slow
def test_the_samples_fill_every_page_with_labelled_traffic_and_no_model(admin, stories_on):
    for _ in range(2):
        samples.install(timezone.now())
    assert dict(Lane.objects.filter(requests__gt=0).values_list("story_type", "phase")) == {
        "": "autonomous",
        "sample_checkout": "autonomous",
        "sample_support": "coaching",
    }
    assert not ModelCall.objects.exists()
    assert {(one.part, one.badge) for one in home_items(admin)} == {
        ("waiting", "Synthetic"),
        ("achieved", "Synthetic"),
    }

    client, waiting, seen = signed_in(admin), ["/learning/tasks/"], set()
    while waiting:
        page = client.get(address := waiting.pop())
        assert page.status_code == 200, address
        if not page.streaming:
            is_form = re.search("/(edit|new-task|new-journey)/", address)
            assert is_form or "synthetic" in page.text.lower() or "Nothing to settle" in page.text
            for link in map(unescape, re.findall(r'href="(/learning/[^"#]*)', page.text)):
                if (kind := re.sub(r"\b[0-9a-z]{16}\b|show=\w+", "", link)) not in seen:
                    seen.add(kind)
                    waiting.append(link)
    assert {"/learning/stories//", "/learning/requests//"} <= seen


def test_the_list_of_tasks_takes_no_more_queries_for_more_of_them(
    viewer, django_assert_num_queries
):
    client, today = signed_in(viewer), timezone.now().date()

    def add(number):
        task = add_task(System.DARWIN, f"task{number}", output_schema={"enum": ["a", "b"]})
        lane = task.lanes.get()
        lane.days.create(date=today, requests=100, local=10 + number)
        lane.days.create(date=today - timedelta(days=1), requests=100, local=10 + number)
        for agreement in (0.5, 0.9 + number / 100):
            lane.windows.create(agreement=agreement, size=50)

    add(0)
    client.get("/learning/tasks/")
    with CaptureQueriesContext(connection) as for_one:
        client.get("/learning/tasks/")
    count = len(for_one)
    for number in range(1, 4):
        add(number)
    with django_assert_num_queries(count):
        page = client.get("/learning/tasks/")

    shown = re.findall(r">(\d+)%</a>", page.text)
    assert shown == ["90", "10", "91", "11", "92", "12", "93", "13"]
