import weakref

from darwin_site.lib import residency
from tests.support.programs import wait_for


class Weights:
    def __init__(self, version):
        self.version = version


def test_a_model_is_loaded_once_and_let_go_when_it_is_idle(monkeypatch):
    kept = residency.Resident(Weights)
    assert kept(1) is kept(1)
    assert kept(2).version == 2

    monkeypatch.setattr(residency, "IDLE_SECONDS", 0.05)
    brief = residency.Resident(Weights)
    for _ in range(2):
        loaded = weakref.ref(brief(1))
        wait_for(lambda loaded=loaded: loaded() is None, "the model to be let go")
