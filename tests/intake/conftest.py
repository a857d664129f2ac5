import pytest

from tests.intake.support import scripted_ollama


@pytest.fixture
def ollama(db):
    """Helpful until a test sets `ollama.script`."""
    with scripted_ollama() as server:
        yield server
