"""Giving up a wait for another server as soon as nobody wants its reply."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

CHECK_EVERY_SECONDS = 0.25

_checks: ContextVar[tuple[Callable[[], None], ...]] = ContextVar("checks", default=())


@contextmanager
def watched(check: Callable[[], None]) -> Iterator[None]:
    """Call `check` before each outbound request made inside, and while it waits for its reply.

    When `check` raises, the connection is closed and the request raises the same.
    """
    token = _checks.set((*_checks.get(), check))
    try:
        yield
    finally:
        _checks.reset(token)


def check() -> None:
    """For any other long wait, such as for a child process, to call now and then."""
    for each in _checks.get():
        each()


def while_wanted(work: Callable[[], T], *, stop: Callable[[], None]) -> T:
    """`work` gets another thread, since a check needs this one's database connection."""
    if not _checks.get():
        return work()
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    check()
    threading.Thread(target=run, name="outbound", daemon=True).start()
    try:
        while wait([outcome], CHECK_EVERY_SECONDS).not_done:
            check()
    except BaseException:
        stop()
        raise
    return outcome.result()
