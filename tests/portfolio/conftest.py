import pytest

from tests.support.model_server import model_server, valid_portfolio
from tests.support.portfolio import connect, make_pack
from tests.support.repositories import make_repository


@pytest.fixture
def server(monkeypatch):
    with model_server(valid_portfolio) as server:
        monkeypatch.setenv("OLLAMA_HOST", server.url)
        yield server


@pytest.fixture
def profile(db, server):
    return server.add_profile()


@pytest.fixture
def clone(tmp_path):
    return make_repository(tmp_path / "shop")


@pytest.fixture
def pack(target, clone):
    return make_pack(connect(target, clone))
