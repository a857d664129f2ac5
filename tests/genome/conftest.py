import pytest

from tests.genome.history import Shop


@pytest.fixture
def shop(target, tmp_path):
    return Shop(target, tmp_path / "shop")
