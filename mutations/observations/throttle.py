"""A rate limit kept in memory, so that turning a flood away costs the database nothing."""

import math
import threading

from darwin_site.errors import Refusal


class TooManyRequests(Refusal):
    status = 429

    def __init__(self, message: str, retry_after: int) -> None:
        super().__init__("rate_limited", message)
        self.retry_after = retry_after


class Throttle:
    """A token bucket for each key."""

    def __init__(self, *, per_second: float, burst: int) -> None:
        self._per_second, self._burst = per_second, burst
        self._buckets: dict[str, tuple[float, float]] = {}
        self._lock = threading.Lock()

    def admit(self, key: str, now: float) -> None:
        with self._lock:
            tokens, then = self._buckets.get(key, (self._burst, now))
            tokens = min(self._burst, tokens + max(0, now - then) * self._per_second)
            if tokens < 1:
                raise TooManyRequests(
                    f"The limit is {self._per_second:g} requests a second, in bursts of up to "
                    f"{self._burst}. Send fewer.",
                    retry_after=math.ceil((1 - tokens) / self._per_second),
                )
            self._buckets[key] = (tokens - 1, now)
