"""Damaging an input: as bytes, as JSON, or inside the zip or gzip that holds it."""

import gzip
import io
import json
import zipfile
import zlib
from contextlib import suppress
from random import Random
from typing import Any

PIECES = [
    *(bytes([mark]) for mark in b"\0\t\n\r !\"#$%&'()*+,-./019:;<=>?@Aa[\\]_`{|}\x1b\x80\xff"),
    *(text.encode() for text in ("\ufeff", "\u2028", "\u202e", "é", "İ", "²", "٣", "😀", "\r\n")),
    *(rb"\ud800", rb"\u0000", b"\xed\xa0\x80", b"\xff\xfe", b"%00", b"%ff", b"&#0;", b"../"),
    *(b"1e999", b"-1", b"NaN", b"9" * 20, b"9" * 5_000, b"null", b'{"a":', b"[]", b"{}", b"**"),
    *(b"<!--", b"<![", b"<a ", b"<tr>", b"</", b"](", b"---\n", b"```", b"&a ", b"*a ", b"? "),
]
VALUES = [
    *(None, True, False, 0, -1, 0.5, 2**31, 2**63, 10**400, 1e308, float("nan"), float("inf")),
    *("", " ", "\0", "\ud800", "²", "-1", "/", "..", "*", "[", "{", "http://[", "a" * 300),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2026-02-30", "(", "9" * 5_000),
    *([], [None], [[]], [{}], ["a"], {}, {"": None}, {"\ud800": 1}, {"a": {"a": []}}),
]
_NOT_AN_ARCHIVE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


class Mutator:
    """`run` is how many bytes a repeated piece may grow to."""

    def __init__(self, random: Random, run: int) -> None:
        self._random, self._run = random, run

    def mutate(self, content: bytes) -> bytes:
        if self._random.random() < 0.75:
            with suppress(*_NOT_AN_ARCHIVE):
                if content.startswith(b"PK"):
                    return self._in_zip(content)
                if content.startswith(b"\x1f\x8b"):
                    return gzip.compress(self.mutate(gzip.decompress(content)), 0, mtime=0)
                return self._as_json(content)
        for _ in range(self._random.choice((1, 1, 2, 4))):
            content = self._as_bytes(content)
        return content

    def _as_bytes(self, content: bytes) -> bytes:
        random = self._random
        start = random.randint(0, len(content))
        end = start + random.choice((0, 1, 1, 2, 4, 12, 60))
        other = random.randint(0, len(content))
        piece = random.choice(PIECES)
        if random.random() < 0.02:
            piece = random.choice((piece, content[start:end] or piece, piece + content[start:end]))
            return content[:start] + piece * (self._run // len(piece)) + content[end:]
        if random.random() < 0.03:
            return content[:start]
        middle = random.choice(
            (b"", piece, piece, random.randbytes(end - start), content[other : other + 20])
        )
        return content[:start] + middle + content[end:]

    def _in_zip(self, content: bytes) -> bytes:
        """It is packed again uncompressed, so that its size says how much there is to read."""
        packed = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(packed, "w") as new:
            chosen = self._random.choice(old.namelist() or [""])
            for name in old.namelist():
                member = old.read(name)
                member = self.mutate(member) if name == chosen else member
                new.writestr(zipfile.ZipInfo(name), member)
        return packed.getvalue()

    def _as_json(self, content: bytes) -> bytes:
        """One document, or one on each line. Raises a `ValueError` for anything else."""
        try:
            documents = [json.loads(content)]
        except ValueError:
            documents = list(map(json.loads, content.splitlines() or [b""]))
        at = self._random.randrange(len(documents))
        documents[at] = self._changed(documents[at])
        return b"".join(json.dumps(document).encode() + b"\n" for document in documents)

    def _changed(self, value: Any) -> Any:
        random = self._random
        if random.random() < 0.03:
            return self._nested(value)
        if value and isinstance(value, dict | list) and random.random() < 0.92:
            keys = list(value) if isinstance(value, dict) else range(len(value))
            key, copy = random.choice(keys), value.copy()
            if (chance := random.random()) < 0.08:
                del copy[key]
            elif chance < 0.12:
                copy[key] = value[random.choice(keys)]
            else:
                copy[key] = self._changed(value[key])
            return copy
        if isinstance(value, str) and random.random() < 0.6:
            return self.mutate(value.encode(errors="replace")).decode(errors="replace")
        return random.choice(VALUES)

    def _nested(self, value: Any) -> Any:
        in_lists = self._random.random() < 0.5
        for _ in range(self._random.choice((1, 25, 600))):
            value = [value] if in_lists else {"data": value}
        return value
