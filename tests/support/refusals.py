from contextlib import contextmanager

import pytest

from darwin_site.errors import Refusal


@contextmanager
def refused(code, naming=""):
    """The block must be refused with this code, in a message that names the cause."""
    with pytest.raises(Refusal) as caught:
        yield
    assert caught.value.code == code, caught.value.message
    assert naming in caught.value.message
