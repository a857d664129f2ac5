"""What a model may do with the questions, and how everything else stops the interview."""

from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from darwin_site.gateway.dialects import for_ollama
from darwin_site.gateway.models import ModelCall
from darwin_site.jobs import engine
from darwin_site.jobs.models import Job
from darwin_site.lib import outbound
from intake.rules import plans, prompts, secrecy
from intake.rules.context import all_gaps, unconfirmed_gaps, unknown_gaps
from intake.rules.flow import assess_for_discovery
from intake.rules.plans import Profile
from intake.services import interviews, turns
from tests.intake.support import (
    CLI,
    CRITICAL,
    QUESTIONS,
    asked,
    collect,
    confirm_all,
    confirm_intent,
    confirmed,
    flow,
    helpful,
    now,
    plan,
    profile_for,
    say,
    start,
)
from tests.intake.test_answers import FRESH
from tests.support.model_server import MODEL, Answer, Status
from tests.support.refusals import refused
from tests.support.site import run_jobs


def first_with(**fields):
    return lambda p: p | {"questions": [p["questions"][0] | fields, *p["questions"][1:]]}


MAY_NOT = {
    "omit a candidate": (lambda p: p | {"questions": p["questions"][1:]}, "plan_omits_question"),
    "duplicate one": (lambda p: p | {"questions": p["questions"] * 2}, "plan_repeats_question"),
    "invent an id": (first_with(question_id="q_budget"), "plan_invents_question"),
    "invent a target path": (first_with(target_path="process.risk"), "plan_oversteps"),
    "answer": (first_with(answer="Low"), "plan_oversteps"),
    "mutate the context": (lambda p: p | {"context": {"title": "Mine"}}, "plan_oversteps"),
    "confirm": (first_with(status="confirmed"), "plan_oversteps"),
    "confirm by shape": (first_with(answer_shape="confirmation"), "plan_confirms_value"),
    "ask for a password": (first_with(user_prompt="What is the password?"), "plan_requests_secret"),
    "ask for a token": (first_with(user_prompt="Paste your API token."), "plan_requests_secret"),
    "ask for a cookie": (first_with(reason="I need your session cookie."), "plan_requests_secret"),
    "declare readiness": (lambda p: p | {"ready_for_adaptation": True}, "plan_oversteps"),
    "change the phase": (lambda p: p | {"phase": "review"}, "plan_wrong_phase"),
    "run on": (first_with(user_prompt="Why " * 46), "plan_malformed"),
    "move the cursor": (first_with(reason="\x1b[2J"), "plan_malformed"),
}


def assert_stopped(interview, code):
    stopped = flow(interview)
    assert (interview.stage, stopped.stop_code) == ("stopped", code)
    assert not assess_for_discovery(stopped).ready
    assert not Job.objects.active()


@pytest.mark.parametrize("deed", MAY_NOT)
def test_a_model_may_not(ollama, deed):
    tamper, code = MAY_NOT[deed]
    ollama.script = [lambda request: tamper(plan(request))]
    interview = start(profile_for(ollama))
    say(interview, "q_process_role", "A customer")
    before = interview.session
    run_jobs()
    assert_stopped(interview, code)
    assert interview.session == before
    assert [call.outcome for call in ModelCall.objects.all()] == [code]
    assert interview.turns.get().response_sha256
    with refused(code):
        say(interview, "q_process_role", reply="confirm")
    with refused(code):
        confirm_intent(interview)


def test_a_review_may_not_confirm_either(ollama):
    ollama.script = [plan, lambda request: first_with(confirmed=True)(plan(request))]
    interview = start(profile_for(ollama))
    collect(interview)
    run_jobs()
    assert_stopped(interview, "plan_oversteps")
    assert len(unconfirmed_gaps(interview.session.context)) == 5


@pytest.mark.parametrize(
    ("reply", "limits", "code"),
    [
        (Answer('{"schema_version": "0.1", "pha', cut_off=True), {}, "reply_cut_off"),
        ("```json\n{}\n```", {}, "malformed_reply"),
        ('{"phase": 1, "phase": 2}', {}, "duplicate_key"),
        (Status(500, {"error": "out of memory"}), {}, "provider_unavailable"),
        (plan, {"max_response_characters": 100}, "response_too_long"),
        (plan, {"max_prompt_characters": 100}, "prompt_too_long"),
    ],
)
def test_an_unusable_exchange_stops_the_flow_and_is_not_repeated(ollama, reply, limits, code):
    ollama.script = [reply]
    interview = start(profile_for(ollama, **limits))
    run_jobs()
    assert_stopped(interview, code)
    assert len(ollama.requests) == (code != "prompt_too_long")


@pytest.mark.parametrize("path", ["/api/version", "/api/tags", "/api/generate", "/api/chat"])
def test_a_redirect_is_not_followed(ollama, path):
    ollama.routes[path] = Status(307, headers={"Location": f"{ollama.url}/elsewhere"})
    interview = start(profile_for(ollama))
    run_jobs()
    assert_stopped(interview, "redirect_refused")
    assert ollama.paths[-1] == path


@pytest.mark.parametrize(
    "address",
    [
        "http://ollama.invalid:11434",
        "http://localhost.ollama.invalid",
        "http://localhost@ollama.invalid",
        "https://localhost:11434",
        "http://ann:open@localhost:11434",
        "http://localhost:11434/api",
        "http://localhost:11434?to=x",
        "http://localhost:11434#x",
        "http://localhost:port",
        "",
    ],
)
def test_the_profile_takes_only_a_plain_loopback_address(address):
    with refused("not_loopback", "Nothing was sent"):
        Profile(id="p", provider="ollama", model="m", base_url=address)


def test_the_profile_has_the_stated_defaults_and_limits():
    fields = {"id": "p", "provider": "ollama", "model": "m", "base_url": "http://[::1]:11434/"}
    profile = Profile.parse(fields, "profile")
    assert list(profile.document.values())[4:] == [
        *("http://[::1]:11434", 120, 4, 12_000, 8_000, 768, 900, 0, 42),
        ["public", "internal"],
    ]
    for change in ({"timeout_seconds": 601}, {"provider": "openai"}, {"model": ""}):
        with refused("bad_profile", next(iter(change))):
            Profile.parse(fields | change, "profile")


@pytest.mark.parametrize("model", ["gpt-oss:120b-cloud", "glm:CLOUD"])
def test_a_cloud_model_is_refused_by_its_name(model):
    with refused("cloud_model"):
        Profile(id="p", provider="ollama", model=model)


@pytest.mark.parametrize(
    ("listed", "code"),
    [
        ([{"name": MODEL, "remote_host": "https://ollama.invalid"}], "forwarded_model"),
        ([], "unknown_model"),
    ],
)
def test_a_model_that_ollama_does_not_run_itself_is_sent_nothing(ollama, listed, code):
    ollama.models = listed
    interview = start(profile_for(ollama))
    run_jobs()
    assert_stopped(interview, code)
    assert ollama.paths == ["/api/version", "/api/tags"]
    assert flow(interview).run.rounds_left == 4


def test_the_browser_offers_only_local_models_and_the_catalogue(ollama):
    ollama.add_profile("chat", name="Another protocol", is_default=False)
    remote = ollama.add_profile("ollama", name="Remote", is_default=False)
    remote.address = "http://ollama.invalid"
    remote.save()
    local = ollama.add_profile("ollama")
    assert [each.id for each in turns.offered_profiles()] == [local.public_id, "catalogue"]


def test_the_model_is_loaded_and_then_asked_as_the_profile_says(ollama, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"{ollama.url}/proxy")  # which would show in the paths
    start(profile_for(ollama, seed=7, max_output_tokens=500))
    run_jobs()
    assert ollama.paths == ["/api/version", "/api/tags", "/api/generate", "/api/tags", "/api/chat"]
    body = ollama.requests[0].body
    assert (body["stream"], body["think"], body["keep_alive"]) == (False, False, 900)
    assert body["options"] == {"num_ctx": 5_300, "num_predict": 500, "temperature": 0, "seed": 7}


def test_questions_come_before_the_plan_which_then_orders_those_still_open(ollama):
    interview = start(profile_for(ollama))
    assert ollama.paths == []
    assert [gap.id for gap in flow(interview).open_gaps()] == QUESTIONS
    say(interview, QUESTIONS[0], "Shop")
    run_jobs()
    assert [gap.id for gap in flow(interview).open_gaps()] == QUESTIONS[:0:-1]
    assert asked(interview, "q_process_risk").prompt == "Worded for q_process_risk?"


def test_review_begins_only_after_a_valid_collection_plan(ollama):
    ollama.script = ["{}", helpful]
    interview = start(profile_for(ollama))
    collect(interview)
    assert interview.stage == "planning"
    with refused("not_in_review"):
        say(interview, "q_process_role", reply="confirm")
    run_jobs()
    assert_stopped(interview, "plan_malformed")
    interviews.plan_again(CLI, interview, now=now())
    run_jobs()
    assert [gap.id for gap in flow(interview).open_gaps()] == CRITICAL[::-1]
    assert interview.stage == "reviewing"


def test_a_doubt_is_asked_again_and_corrections_share_one_new_review(ollama):
    ollama.script = [plan, lambda request: plan(request, doubting=CRITICAL[:2]), plan]
    interview = start(profile_for(ollama))
    collect(interview)
    run_jobs()
    assert [name for name in CRITICAL if asked(interview, name).is_doubted] == CRITICAL[:2]
    say(interview, CRITICAL[0], "A clearer purpose")
    say(interview, CRITICAL[1], "A clearer risk")
    assert interview.session.interactions[-1].prompt == f"Worded for {CRITICAL[1]}?"
    assert not Job.objects.active()
    confirm_all(interview)
    assert interview.stage == "planning"
    with refused("wrong_stage"):
        confirm_intent(interview)
    run_jobs()
    assert flow(interview).run.turns[-1].question_ids == tuple(CRITICAL[:2])
    assert not assess_for_discovery(flow(interview)).ready
    confirm_intent(interview)
    assert assess_for_discovery(flow(interview)).ready


def test_a_review_does_not_cover_a_value_that_changed_while_it_was_written(ollama):
    interview = start(profile_for(ollama))
    collect(interview)
    engine.execute(Job.objects.get().public_id)
    original = turns.ask_model

    def ask_and_be_overtaken(*arguments, **options):
        value = original(*arguments, **options)
        say(interview, "q_process_risk", "Another risk")
        return value

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(turns, "ask_model", ask_and_be_overtaken)
        run_jobs()
    assert [gap.id for gap in flow(interview).unreviewed] == ["q_process_risk"]


def test_an_exhausted_round_budget_stops_the_flow_and_loses_no_answer(ollama):
    interview = confirmed(profile_for(ollama, max_rounds=2))
    say(interview, "q_process_risk", "Another risk")
    assert_stopped(interview, "round_budget_exhausted")
    with refused("round_budget_exhausted"):
        interviews.plan_again(CLI, interview, now=now())
    assert len(ollama.requests) == 2

    fresh = interviews.start_again(CLI, interview, profile_for(ollama), now=now())
    risk = fresh.session.context.process.risk
    assert (risk.value, risk.status) == ("Another risk", "provided")
    assert not unknown_gaps(fresh.session.context)


def test_a_failed_second_review_can_be_asked_again_whatever_is_answered_meanwhile(ollama):
    interview = confirmed(profile_for(ollama))
    ollama.script = ["{}", plan]
    say(interview, "q_process_risk", "Another risk")
    run_jobs()
    say(interview, "q_process_role", interview.session.context.process.role.value)
    assert_stopped(interview, "plan_malformed")
    interviews.plan_again(CLI, interview, now=now())
    run_jobs()
    assert flow(interview).stage == "reviewing"


def test_failed_calls_use_up_the_budget(ollama):
    ollama.script = ["{}"]
    interview = start(profile_for(ollama, max_rounds=1))
    run_jobs()
    with refused("round_budget_exhausted"):
        interviews.plan_again(CLI, interview, now=now())


def test_a_call_is_counted_before_it_is_sent_and_a_lost_worker_waits_for_a_person(
    ollama, monkeypatch
):
    interview = start(profile_for(ollama))
    say(interview, "q_application_name", "Shop")

    def send_or_die(method, url, *, send=outbound.send, **options):
        if url.endswith("/api/chat"):
            raise SystemExit
        return send(method, url, **options)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr(outbound, "send", send_or_die)
        run_jobs()
    engine.sweep(now() + timedelta(minutes=5))
    assert_stopped(interview, "worker_lost")
    assert flow(interview).run.rounds_left == 3
    interviews.plan_again(CLI, interview, now=now())
    run_jobs()
    assert len(flow(interview).open_gaps()) == 8


def test_the_catalogue_plans_with_no_model_and_the_intent_still_needs_confirming(db):
    interview = start()
    collect(interview)
    confirm_all(interview)
    codes = [each.code for each in assess_for_discovery(flow(interview)).blockers]
    assert codes == ["intent_not_confirmed"]
    turns = [(turn.phase, turn.live_provider_used) for turn in flow(interview).run.turns]
    assert turns == [("collection", False), ("review", False)]
    assert not Job.objects.exists()


def test_a_required_question_blocks_while_it_is_put_off(db):
    interview = confirmed()
    say(interview, "q_process_risk", reply="unknown")
    assert interview.stage == "deferred"
    blockers = assess_for_discovery(flow(interview)).blockers
    assert "required_answer_deferred" in [each.code for each in blockers]
    say(interview, "q_process_risk", "Lost sales")
    confirm_all(interview)
    assert interview.stage == "intent"


@pytest.mark.parametrize(
    "wording",
    [
        "Please provide the admin username and password.",
        "Which password does the test account use?",
        "What's the API key?",
        "Could you share a valid session cookie?",
        "What is the value of the bearer token?",
        "What is the new password after the reset?",
        "What is the password reset token?",
        "Enter your pass\u200bword",
    ],
)
def test_wording_that_asks_for_a_secret_is_recognised(wording):
    assert secrecy.asks_for_secret(wording)


@pytest.mark.parametrize(
    "wording",
    [
        "Why do people reset their password?",
        "What is lost if the password reset fails?",
        "What is the URL of the password reset page?",
        "What must be true before a user can enter a new password?",
        "What does the page show when the password has been changed?",
        "Which role may change a password?",
        "Do not enter a password here.",
        "The user must provide a valid email and password.",
        "Is the cookie banner shown?",
    ],
)
def test_an_honest_interview_about_passwords_passes(wording):
    assert not secrecy.asks_for_secret(wording)


GAPS = all_gaps(FRESH.context)


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from(GAPS), min_size=1, unique=True),
    st.sampled_from(["collection", "review"]),
    st.data(),
)
def test_the_schema_admits_exactly_the_candidates(gaps, phase, data):
    gaps = sorted(gaps, key=GAPS.index)
    grammar = prompts.plan_grammar(phase, gaps, tokens=768)
    assert for_ollama(grammar) == grammar
    sound = plans.catalogue_plan(phase, gaps).document
    sound["questions"] = [each | {"reason": "It is needed."} for each in sound["questions"]]
    fits = Draft202012Validator(grammar).is_valid
    assert fits(sound)
    picked = data.draw(st.lists(st.sampled_from(sound["questions"]), max_size=10))
    if fits(other := sound | {"questions": picked}):
        assert len(plans.read_plan(other, phase, gaps).questions) == len(gaps)
    assert not fits(sound | {"questions": sound["questions"][1:]})
    if phase == "collection":
        assert not fits(first_with(answer_shape="confirmation")(sound))
