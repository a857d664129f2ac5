from tests.notices.conftest import channel, webhook  # noqa: F401
from tests.observations.conftest import load, post, read  # noqa: F401
