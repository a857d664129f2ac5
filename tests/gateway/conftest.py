import re
from typing import Literal

import pytest
from pydantic import BaseModel

from darwin_site.access.actors import System
from darwin_site.gateway.calls import ask
from darwin_site.gateway.rules import Question
from darwin_site.lib import outbound
from tests.support.model_server import model_server


class Choice(BaseModel, extra="forbid"):
    colour: Literal["red", "green", "blue"]


QUESTION = Question("choice", "Answer in JSON.", "Choose one.", Choice.model_json_schema())
TRIAL_REPLY = {"colour": "red", "name": "Dark", "shades": [{"of": ["blue"]}] * 2, "score": 7}


def call(profile, question=QUESTION, read=Choice.model_validate):
    return ask(System.DARWIN, profile, question, read=read)


@pytest.fixture
def anywhere(server, monkeypatch):
    """Every address leads to `server`. It gives the addresses that were called."""
    called, send = [], outbound.send

    def to_server(method, url, **options):
        called.append(url)
        return send(method, re.sub(r"^https?://[^/]+", server.url, url), **options)

    monkeypatch.setattr(outbound, "send", to_server)
    return called


@pytest.fixture
def server(monkeypatch):
    with model_server({"colour": "red"}) as server:
        monkeypatch.setenv("OLLAMA_HOST", server.url)
        yield server
