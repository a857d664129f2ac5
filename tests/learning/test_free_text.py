"""The student that is a language model, prompted with the nearest examples."""

import pytest

from darwin_site.gateway.models import ModelCall, ModelProfile
from tests.support.lanes import feed, lane_of, run, triage
from tests.support.model_server import Status, model_server
from tests.support.ollama import MODEL, running_ollama

pytestmark = pytest.mark.django_db

ROWS = [
    ("Thanks for everything", "You are welcome."),
    ("I want a refund", "We will refund you."),
    ("Where is my parcel?", "It arrives tomorrow."),
    ("I forgot my login", "Reset it under Settings."),
    ("Goodbye", "See you soon."),
    ("Hello", "Hello to you."),
]


def replying(profile):
    task = triage(
        output_schema={"type": "string", "minLength": 1, "maxLength": 40},
        instructions="Reply to the customer.",
        student_profile=profile,
        thresholds={"min_examples": 6, "window": 5, "windows": 1},
    )
    feed(task, ROWS)
    assert lane_of(task).phase == "coaching"
    return task


def test_it_is_shown_the_nearest_example_last_and_can_graduate():
    with model_server({"answer": "It arrives tomorrow!"}) as server:
        task = replying(server.add_profile("ollama"))
        feed(task, [("Where is the parcel?", "It arrives tomorrow.")] * 5)
    request = server.requests[-1].body
    assert request["messages"][0]["content"].count("Input: ") == 4
    assert request["messages"][0]["content"].endswith(
        'Input: "Where is my parcel?"\nReply: {"answer": "It arrives tomorrow."}'
    )
    assert request["options"]["temperature"] == 0
    assert lane_of(task).phase == "autonomous"


@pytest.mark.parametrize("reply", [Status(500), {"answer": "Write to [EMAIL_1]"}])
def test_if_it_fails_or_leaves_a_hole_it_scores_nothing_and_the_teacher_answers(reply):
    with model_server(reply) as server:
        task = replying(server.add_profile("ollama"))
        [answer] = feed(task, ROWS[:1])
    assert (answer.output, answer.confidence) == ("You are welcome.", None)
    assert lane_of(task).scores == [0]


def test_its_answer_is_masked_like_the_teachers_before_they_are_compared_and_stored():
    with model_server({"answer": "Ask help@shop.example"}) as server:
        task = replying(server.add_profile("ollama"))
        [answer] = feed(task, [("Who can help?", "Ask help@shop.example")])
    assert answer.output == "Ask help@shop.example"
    assert (answer.exchange.student_output, answer.exchange.score) == ("Ask [EMAIL_1]", 1)


@pytest.mark.slow
def test_a_real_ollama_stands_in_for_a_missing_teacher():
    with running_ollama() as address:
        limits = {"context_tokens": 2_048, "max_output_tokens": 64}
        profile = ModelProfile.objects.create(
            name="Local", provider="ollama", address=address, model=MODEL, **limits
        )
        answer = run(replying(profile), "Where is my parcel now?")
    assert (answer.source, answer.model, answer.is_degraded) == ("local", MODEL, True)
    assert 0 < len(answer.output) <= 40
    assert set(ModelCall.objects.values_list("purpose", "outcome")) == {("learning_student", "ok")}
