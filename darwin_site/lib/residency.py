"""Keeping something large in memory only while it is in use."""

import ctypes
import gc
import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Generic, TypeVar

T = TypeVar("T")

IDLE_SECONDS = 600


class Resident(Generic[T]):
    """Like `functools.lru_cache(1)`, but it forgets its value once nobody has asked for a while."""

    def __init__(self, load: Callable[..., T]) -> None:
        self._load = load
        self._lock = threading.Lock()
        self._held: dict[tuple[Hashable, ...], T] = {}
        self._last_used = 0.0
        self._watcher: threading.Thread | None = None

    def __call__(self, *arguments: Hashable) -> T:
        with self._lock:
            if arguments not in self._held:
                self._held = {arguments: self._load(*arguments)}
            self._last_used = time.monotonic()
            if not (self._watcher and self._watcher.is_alive()):  # no thread outlives a fork
                self._watcher = threading.Thread(target=self._forget_when_idle, daemon=True)
                self._watcher.start()
            return self._held[arguments]

    def _forget_when_idle(self) -> None:
        while True:
            with self._lock:
                if (left := self._last_used + IDLE_SECONDS - time.monotonic()) <= 0:
                    self._held, self._watcher = {}, None
                    break
            time.sleep(left)
        gc.collect()
        with suppress(AttributeError):  # only glibc has it, and otherwise keeps what is freed
            ctypes.CDLL(None).malloc_trim(0)
