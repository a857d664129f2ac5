from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from darwin_site.access.actors import System
from darwin_site.gateway import services, trial
from darwin_site.gateway.calls import ask
from darwin_site.gateway.rules import Question
from tests.support.ollama import MODEL, running_ollama
from tests.support.refusals import refused

pytestmark = [pytest.mark.django_db, pytest.mark.slow]


class Verdict(BaseModel, extra="forbid"):
    """No model would give these keys and values unless the schema held it to them."""

    signal: Literal["EV-7f3a", "EV-19c2"]
    score: Annotated[int, Field(ge=41, le=47)]
    reason: Annotated[str, Field(max_length=30)]


QUESTION = Question("verdict", "Answer in JSON.", "Which is worse?", Verdict.model_json_schema())


def test_a_real_ollama_is_noticed_and_answers_within_the_schema(monkeypatch):
    with running_ollama() as address:
        monkeypatch.setenv("OLLAMA_HOST", address)
        profile = services.use_model(System.COMMAND_LINE, f"{MODEL}:latest in Ollama")
        assert profile.context_tokens == 8_192

        verdict, call = ask(System.DARWIN, profile, QUESTION, read=Verdict.model_validate)
        assert verdict.signal in ("EV-7f3a", "EV-19c2")
        assert (call.outcome, call.http_status) == ("ok", 200)
        assert 0 < call.input_tokens <= QUESTION.tokens
        assert call.output_tokens > 0

        assert trial.run(System.DARWIN, profile).outcome == "ok"

        profile.max_output_tokens = 3
        with refused("reply_cut_off"):
            ask(System.DARWIN, profile, QUESTION, read=Verdict.model_validate)

        # A digit is a token, so this is estimated to fit and does not. It must not be cut.
        digits = Question("verdict", "Answer in JSON.", "7" * 12_000, QUESTION.schema)
        with refused("request_refused", "context"):
            ask(System.DARWIN, profile, digits, read=Verdict.model_validate)

        profile.model = "absent"
        with refused("unknown_model", "absent"):
            ask(System.DARWIN, profile, QUESTION, read=Verdict.model_validate)
