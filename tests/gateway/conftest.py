import os

import pytest

from tests.support.model_server import model_server

# The second run, on PostgreSQL and Redis, would learn nothing new from a real model.
collect_ignore = ["test_real_ollama.py"] if os.environ.get("TEST_DATABASE_URL") else []


@pytest.fixture
def server(monkeypatch):
    with model_server({"colour": "red"}) as server:
        monkeypatch.setenv("OLLAMA_HOST", server.url)
        yield server
