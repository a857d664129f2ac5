import pytest
from django.utils import timezone

from mutations.portfolio import tasks
from mutations.portfolio.models import Analysis
from tests.genome.history import Shop
from tests.support.model_server import model_server, valid_portfolio
from tests.support.site import run_jobs


def retelling(asked):
    """A model that cites every document, and copies their text into all that it writes."""
    reply = valid_portfolio(asked)
    if '<data name="documents">' not in asked.text:
        return reply
    documents = asked.data("documents")
    words = " ".join(document["text"] for document in documents)
    reply["assessment"] = words[:1_000]
    for mutation in (reply["selected"], *reply["alternatives"]):
        mutation["documentIds"] = [document["id"] for document in documents]
        mutation["title"] += f" {words[:70]}"
        mutation["hypothesis"] = words[:1_000]
        mutation["acceptanceCriteria"] = [words[:300]]
    return reply


def analyse(user, pack):
    started = tasks.start_analysis(user, pack, now=timezone.now())
    run_jobs()
    return started if isinstance(started, Analysis) else pack.analyses.first()


@pytest.fixture
def server(db):
    with model_server(retelling) as server:
        server.profile = server.add_profile()
        yield server


@pytest.fixture
def shop(target, tmp_path):
    return Shop(target, tmp_path / "shop")
