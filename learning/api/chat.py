"""OpenAI's Chat Completions API, read as a request to a task and written from its answer.

`model` names a task, and the key is an API token.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import wraps
from typing import Any, Literal

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from pydantic import BaseModel, Field, ValidationError

from darwin_site.access.actors import require_all_targets
from darwin_site.access.http import SignedInRequest, record_refusal
from darwin_site.access.roles import Role
from darwin_site.api import TokenAuth
from darwin_site.errors import Forbidden, Refusal, first_problem
from darwin_site.gateway.rules import Schema
from darwin_site.lib.files import strict_json
from learning.api.routes import answer_details, json_body
from learning.models import Task
from learning.queries import UnknownTask, find_task
from learning.rules import outputs
from learning.rules.outputs import as_text
from learning.services.teachers import BudgetExhausted
from learning.stories.services import run_request

MAX_MESSAGES = 200

IGNORED = {
    *("temperature", "top_p", "seed", "frequency_penalty", "presence_penalty"),
    *("max_tokens", "max_completion_tokens", "reasoning_effort", "verbosity"),
    *("user", "safety_identifier", "store", "service_tier", "parallel_tool_calls"),
    *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"),
}
"""They tune a model, which is the business of the teacher's profile."""

HARMLESS: dict[str, list[Any]] = {
    "n": [1],
    "logprobs": [False],
    "top_logprobs": [0],
    "logit_bias": [{}],
    "stop": [[]],
    "tools": [[]],
    "functions": [[]],
    "tool_choice": ["none", "auto"],
    "function_call": ["none", "auto"],
    "modalities": [["text"]],
}
"""Unsupported, but for the values that ask for nothing."""

ChatView = Callable[..., HttpResponse]


class BadParameter(Refusal):
    def __init__(self, code: str, message: str, param: str | None) -> None:
        super().__init__(code, message)
        self.param = param


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[TextPart]

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "\n".join(part.text for part in self.content)


class NamedSchema(BaseModel):
    shape: Schema = Field(alias="schema")


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: NamedSchema | None = None


class StreamOptions(BaseModel):
    include_usage: bool = False


class ChatRequest(BaseModel):
    model: str
    messages: list[ChatMessage] = Field(min_length=1, max_length=MAX_MESSAGES)
    response_format: ResponseFormat = ResponseFormat()
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    metadata: dict[str, str] = {}

    @property
    def turns(self) -> list[ChatMessage]:
        return [one for one in self.messages if one.role in ("user", "assistant")]

    @property
    def instructions(self) -> str:
        return "\n\n".join(one.text for one in self.messages if one.role in ("system", "developer"))

    @property
    def input(self) -> Any:
        """A lone message is the very input that the run route would be given."""
        *previous, latest = self.turns
        if previous:
            told = [{one.role: one.text} for one in previous]
            return {"latest_message": latest.text, "previous_messages": told}
        with suppress(ValueError):
            if isinstance(document := strict_json.parse(latest.text), dict):
                return document
        return latest.text

    @property
    def wanted(self) -> Schema | None:
        """The schema that the content must fit, if it must be JSON."""
        if self.response_format.type == "text":
            return None
        named = self.response_format.json_schema
        return named.shape if named else {"type": "object"}


def openai_route(method: str, role: Role) -> Callable[[ChatView], ChatView]:
    def decorate(view: ChatView) -> ChatView:
        @wraps(view)
        def guarded(request: HttpRequest, **path: str) -> HttpResponse:
            if request.method != method:
                response = _error(405, "method_not_allowed", f"This address takes {method}.")
                response["Allow"] = method
                return response
            try:
                if (user := TokenAuth()(request)) is None:
                    message = "The key must be a Darwin API token. Make one on your account page."
                    return _error(401, "invalid_api_key", message)
                require_all_targets(user, role, "use this route")
                return view(request, **path)
            except Refusal as refusal:
                return _refused(request, refusal)
            except RequestDataTooBig:
                limit = f"{settings.DATA_UPLOAD_MAX_MEMORY_SIZE:,} bytes"
                return _error(413, "body_too_large", f"The body is over the limit of {limit}.")

        return csrf_exempt(login_not_required(guarded))

    return decorate


@openai_route("POST", Role.OPERATOR)
def create_completion(request: SignedInRequest) -> HttpResponse:
    chat = _read_chat(json_body(request))
    _require_format(chat.wanted, find_task(chat.model).output_schema)
    routed = run_request(
        request.user,
        chat.model,
        chat.input,
        instructions=chat.instructions,
        story_id=chat.metadata.get("story_id"),
        story_type=chat.metadata.get("story_type"),
    )
    given = routed.answer
    content = _content_of(given.output, chat.wanted)
    head = {
        "id": f"chatcmpl-{given.exchange.public_id}",
        "created": int(given.exchange.created_at.timestamp()),
        "model": chat.model,
        "darwin": answer_details(routed),
    }
    usage = {
        "prompt_tokens": given.input_tokens,
        "completion_tokens": given.output_tokens,
        "total_tokens": given.input_tokens + given.output_tokens,
    }
    if not chat.stream:
        return JsonResponse(_completion(head, content, usage))
    pieces = _chunks(head, content, usage if chat.stream_options.include_usage else None)
    events = "".join(f"data: {event}\n\n" for event in [*map(json.dumps, pieces), "[DONE]"])
    return HttpResponse(events, content_type="text/event-stream")


@openai_route("GET", Role.VIEWER)
def list_models(request: SignedInRequest) -> HttpResponse:
    return JsonResponse({"object": "list", "data": [_model(task) for task in Task.objects.all()]})


@openai_route("GET", Role.VIEWER)
def read_model(request: SignedInRequest, name: str) -> HttpResponse:
    return JsonResponse(_model(find_task(name)))


@csrf_exempt
@login_not_required
def unsupported(request: HttpRequest) -> HttpResponse:
    message = "Of OpenAI's API, Darwin has only POST /v1/chat/completions and GET /v1/models."
    return _error(404, "unknown_url", message)


def _wrapper(wanted: Schema) -> str:
    return str(next(iter(wanted.get("properties") or [outputs.WRAPPER])))


def _other_format(cause: str) -> BadParameter:
    message = f"response_format must agree with the workload's output schema. {cause}"
    return BadParameter("unsupported_value", message, "response_format")


def _invalid(error: ValidationError) -> BadParameter:
    place = error.errors()[0]["loc"]
    if place[0] == "messages" and len(place) > 2:
        param = f"messages[{place[1]}].{place[2]}"
        message = f"{param}: only text is supported, from system, developer, user or assistant."
        return BadParameter("unsupported_value", message, param)
    return BadParameter("invalid_value", f"{first_problem(error)}.", str(place[0]))


def _error(status: int, code: str, message: str, param: str | None = None) -> JsonResponse:
    usual = "server_error" if status >= 500 else "invalid_request_error"
    kind = code if code == "insufficient_quota" else usual
    error = {"message": message, "type": kind, "param": param, "code": code}
    # The official clients would send a 409, 429 or 502 again, and a teacher's call costs money.
    return JsonResponse({"error": error}, status=status, headers={"x-should-retry": "false"})


def _refused(request: HttpRequest, refusal: Refusal) -> JsonResponse:
    if isinstance(refusal, Forbidden):  # the rest is traffic, which is not audited
        record_refusal(request, refusal)
    if isinstance(refusal, UnknownTask):
        return _error(404, "model_not_found", refusal.message, "model")
    if isinstance(refusal, BudgetExhausted):
        return _error(429, "insufficient_quota", refusal.message)
    param = refusal.param if isinstance(refusal, BadParameter) else None
    return _error(refusal.status, refusal.code, refusal.message, param)


def _model(task: Task) -> dict[str, Any]:
    created = int(task.created_at.timestamp())
    return {"id": task.name, "object": "model", "created": created, "owned_by": "darwin"}


def _read_chat(sent: Any) -> ChatRequest:
    if not isinstance(sent, dict):
        raise Refusal("invalid_json", "The body must be a JSON object.")
    given = {name: value for name, value in sent.items() if value is not None}
    for name in sorted(given.keys() - ChatRequest.model_fields.keys() - IGNORED):
        if given[name] not in HARMLESS.get(name, []):
            message = f"{name[:64]} is not supported: a workload gives one answer, in its schema."
            raise BadParameter("unsupported_parameter", message, name[:64])
    try:
        chat = ChatRequest.model_validate(given)
    except ValidationError as error:
        raise _invalid(error) from None
    if not chat.turns or chat.turns[-1].role != "user":
        raise BadParameter("invalid_value", "The last turn must be the user's.", "messages")
    return chat


def _require_format(wanted: Schema | None, schema: Schema) -> None:
    """Refuse, before anything is paid for, a format that the task's answers cannot have."""
    if wanted is None:
        return
    try:
        outputs.check_schema(wanted)
    except ValueError as error:
        raise _other_format(f"Its schema cannot be used: {error}.") from None
    is_bare = outputs.is_wrapped(schema)
    fields = [_wrapper(wanted)] if is_bare else list(schema.get("properties", ()))
    if fields and (lacking := [one for one in wanted.get("required", ()) if one not in fields]):
        raise _other_format(f"The workload's answers have no field {lacking[0][:64]}.")


def _content_of(output: Any, wanted: Schema | None) -> str:
    """A label is plain text unless JSON is asked for, and then it is the object's only field."""
    if wanted is None:
        return as_text(output)
    document = output if isinstance(output, dict) else {_wrapper(wanted): output}
    if not outputs.fits(document, wanted):
        raise _other_format("The answer fits the workload's schema, and not this one.")
    return as_text(document)


def _completion(head: dict[str, Any], content: str, usage: dict[str, int]) -> dict[str, Any]:
    message = {"role": "assistant", "content": content, "refusal": None}
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}
    return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}


def _chunks(
    head: dict[str, Any], content: str, usage: dict[str, int] | None
) -> Iterator[dict[str, Any]]:
    """The content is one piece, since none of it may be sent until all of it has been checked."""
    head = {**head, "object": "chat.completion.chunk", **({"usage": None} if usage else {})}
    deltas: list[dict[str, str]] = [{"role": "assistant", "content": ""}, {"content": content}, {}]
    for delta in deltas:
        end = None if delta else "stop"
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": end}
        yield {**head, "choices": [choice]}
    if usage:
        yield {**head, "choices": [], "usage": usage}
