"""The official client, with nothing changed but its base URL and its key."""

import json
from typing import Literal

import openai
import pydantic
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from darwin_site.access.actors import System
from darwin_site.access.services import create_token
from learning.services.definitions import add_task, change_task
from learning.stories.queries import find_story
from tests.support.model_server import Status

ASK = {"model": "next_action", "messages": [{"role": "user", "content": "Charge my card"}]}


@pytest.fixture
def connect(live_server, task):
    def client_with(key):
        return openai.OpenAI(base_url=f"{live_server.url}/v1", api_key=key)

    return client_with


@pytest.fixture
def client(connect, operator):
    with connect(create_token(operator, operator, "test")) as client:
        yield client


def error_of(call, *arguments, **options):
    with pytest.raises(openai.APIStatusError) as raised:
        call(*arguments, **options)
    error = raised.value
    assert error.response.json()["error"].keys() == {"message", "type", "param", "code"}
    return error.status_code, error.code, error.param


def test_it_completes_streams_and_lists(client, teacher):
    messages = [{"role": "system", "content": "Be brief."}, *ASK["messages"]]
    raw = client.chat.completions.with_raw_response.create(
        model="next_action",
        messages=messages,
        temperature=0,
        n=1,
        max_tokens=20,
        prompt_cache_options={"mode": "explicit"},
    )
    reply = ChatCompletion.model_validate_json(raw.text)
    assert (reply.choices[0].message.content, reply.usage.total_tokens) == ("paid", 1_200)
    assert reply.darwin["source"] == "remote"
    assert "Be brief." in teacher.requests[0].raw.decode()

    stream = client.chat.completions.create(
        **ASK, stream=True, stream_options={"include_usage": True}
    )
    *pieces, last = (ChatCompletionChunk.model_validate(one.to_dict()) for one in stream)
    assert "".join(one.choices[0].delta.content or "" for one in pieces) == "paid"
    assert (pieces[-1].choices[0].finish_reason, last.usage.total_tokens) == ("stop", 1_200)

    assert list(client.models.list()) == [client.models.retrieve("next_action")]


def test_it_parses_structured_output(client, teacher):
    class Choice(pydantic.BaseModel):
        action: Literal["paid", "refund"]

    class Triage(pydantic.BaseModel):
        team: Literal["billing", "bugs"]
        urgent: bool

    def parsed(shape, **more):
        reply = client.chat.completions.parse(**ASK | more, response_format=shape)
        return reply.choices[0].message.parsed

    assert parsed(Choice) == Choice(action="paid")
    assert error_of(parsed, Triage) == (400, "unsupported_value", "response_format")
    assert len(teacher.requests) == 1
    add_task(System.DARWIN, "triage", output_schema=Triage.model_json_schema())
    teacher.script = [{"team": "billing", "urgent": True}]
    assert parsed(Triage, model="triage") == Triage(team="billing", urgent=True)


def test_a_conversation_and_a_story_reach_the_teacher(client, teacher, stories_on):
    messages = [
        {"role": "assistant", "content": "Shall I?"},
        {"role": "user", "content": [{"type": "text", "text": "Yes"}]},
    ]
    story = {"story_id": "order-1", "story_type": "checkout_flow"}
    client.chat.completions.create(model="next_action", messages=messages, metadata=story)
    assert json.loads(teacher.requests[0].text)["input"] == {
        "latest_message": "Yes",
        "previous_messages": [{"assistant": "Shall I?"}],
    }
    assert find_story("order-1").length == 1


def test_what_is_not_supported_is_refused_in_openais_shape(client, teacher):
    tool = {"type": "function", "function": {"name": "pay"}}
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}
    cases = [
        ({"tools": [tool]}, (400, "unsupported_parameter", "tools")),
        ({"n": 2}, (400, "unsupported_parameter", "n")),
        ({"logprobs": True}, (400, "unsupported_parameter", "logprobs")),
        ({"extra_body": {"novelty": 1}}, (400, "unsupported_parameter", "novelty")),
        (
            {"messages": [{"role": "user", "content": [image]}]},
            (400, "unsupported_value", "messages[0].content"),
        ),
        (
            {"messages": [{"role": "tool", "content": "1", "tool_call_id": "1"}]},
            (400, "unsupported_value", "messages[0].role"),
        ),
        ({"messages": []}, (400, "invalid_value", "messages")),
        ({"messages": [{"role": "system", "content": "Hi"}]}, (400, "invalid_value", "messages")),
        ({"model": "gpt-5", "stream": True}, (404, "model_not_found", "model")),
        ({"metadata": {"story_id": "order-1"}}, (409, "story_learning_disabled", None)),
    ]
    refused = [error_of(client.chat.completions.create, **ASK | change) for change, _ in cases]
    assert refused == [expected for _, expected in cases]
    assert error_of(client.embeddings.create, model="m", input="x") == (404, "unknown_url", None)
    assert error_of(client.responses.create, model="m", input="x") == (404, "unknown_url", None)
    assert error_of(client.models.delete, "next_action") == (405, "method_not_allowed", None)
    assert not teacher.requests


def test_keys_roles_budgets_and_failures_have_their_own_errors(
    connect, client, viewer, teacher, task
):
    def asked(by):
        return error_of(by.chat.completions.create, **ASK)[:2]

    assert asked(connect("sk-wrong")) == (401, "invalid_api_key")
    assert asked(connect(create_token(viewer, viewer, "test"))) == (403, "forbidden")
    teacher.script = [Status(400, {"error": {"message": "No."}})]
    assert asked(client)[0] == 502
    assert len(teacher.requests) == 1, "the client must not send it again"
    change_task(System.DARWIN, task, daily_budget=0)
    assert asked(client) == (429, "insufficient_quota")
