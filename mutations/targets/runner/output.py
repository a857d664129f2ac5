"""A command's output as it is kept: secrets masked, and the middle dropped when it is long."""

import re
from collections.abc import Iterable

HEAD_BYTES = 16_000
TAIL_BYTES = 48_000
SHORTEST_SECRET = 6
MASK = "[hidden]"
TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x00")


class Output:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        lines = {line for secret in secrets for line in (secret, *secret.splitlines())}
        long_enough = (line.encode() for line in lines if len(line) >= SHORTEST_SECRET)
        self._secrets = sorted(long_enough, key=len, reverse=True)
        self._kept = b""
        self._dropped = 0

    def add(self, chunk: bytes) -> None:
        # Masking comes before cutting, so that a cut never leaves half of a secret behind.
        kept = self._kept + chunk
        for secret in self._secrets:
            kept = kept.replace(secret, MASK.encode())
        if (excess := len(kept) - HEAD_BYTES - TAIL_BYTES) > 0:
            kept = kept[:HEAD_BYTES] + kept[-TAIL_BYTES:]
            self._dropped += excess
        self._kept = kept

    def __str__(self) -> str:
        gap = f"\n[{self._dropped:,} bytes left out]\n".encode() if self._dropped else b""
        text = self._kept[:HEAD_BYTES] + gap + self._kept[HEAD_BYTES:]
        return TERMINAL_CODES.sub("", text.decode(errors="replace"))
