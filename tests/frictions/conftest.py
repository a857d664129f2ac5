from tests.observations.conftest import load, read  # noqa: F401
from tests.support.delivery import contract, shop  # noqa: F401
