"""The part of a target's source that a model is shown."""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import accumulate, zip_longest
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from darwin_site.errors import Refusal
from darwin_site.hashing import digest
from mutations.targets.contract import Contract
from mutations.targets.git import MAX_FILE_BYTES, Repository, refusing
from mutations.targets.locating import Clue, Code, Place, locate
from mutations.targets.locating.code import is_source
from mutations.targets.runner.paths import PathRules, matches
from mutations.targets.secret_files import looks_secret

MAX_SNAPSHOT_BYTES = 120_000
MAX_FILES = 100
MAX_LISTED_FILES = 1_000
MAX_SEARCHED_BYTES = 32_000_000
MAX_WHOLE_BYTES = 12_000
"""A larger file is sent as the lines around its places, unless the contract asks for it."""
LINES_AROUND = 25
MAX_LINE = 300

Reason = Literal["missing", "secret", "binary", "too_large"]


class SourceFile(NamedTuple):
    path: str
    text: str


class Omission(NamedTuple):
    path: str
    reason: Reason


class Snapshot(BaseModel):
    model_config = ConfigDict(frozen=True)

    base_sha: str
    files: list[SourceFile]
    """By importance: each clue's likeliest file, the context, then the clues' other files."""
    mutable_files: list[str]
    mutable_file_count: int
    omitted: list[Omission]
    source_hash: str
    places: list[list[Place]] = []
    """For each clue, where its code seems to be."""
    unsearched: int = 0
    """Source files beyond the limits of the search."""


def take_snapshot(
    repository: Repository,
    sha: str,
    contract: Contract,
    *,
    clues: Sequence[Clue] = (),
    limit: int = MAX_SNAPSHOT_BYTES,
) -> Snapshot:
    rules = PathRules(tuple(contract.mutable_paths), tuple(contract.protected_paths))
    source = (repository.path, repository.folder, repository.resolve(sha))
    return _snapshot(*source, rules, tuple(contract.context_paths), tuple(clues), limit)


# A commit never changes, and the Mutations page asks for the same snapshot on every visit.
@lru_cache(maxsize=16)
def _snapshot(
    location: Path,
    folder: str,
    sha: str,
    rules: PathRules,
    context_paths: tuple[str, ...],
    clues: tuple[Clue, ...],
    limit: int,
) -> Snapshot:
    repository = Repository(location)
    inside = f"{folder}/" if folder else ""
    sizes = {p: size for p, size in sorted(repository.files(sha).items()) if p.startswith(inside)}
    mutable = dict.fromkeys(path for path in sizes if rules.allows(path))
    covered = {pattern: [p for p in sizes if matches(pattern, p)] for pattern in context_paths}
    context = dict.fromkeys(path for paths in covered.values() for path in paths)
    omitted = [Omission(pattern, "missing") for pattern, paths in covered.items() if not paths]

    # A router that may not change still leads to pages that may. It is read, and never sent.
    source = [path for path in mutable | sizes if clues and is_source(path.removeprefix(inside))]
    searched = _affordable(source, sizes)
    readable = {*searched, *_affordable(context, sizes)}
    texts = _read(repository, sha, readable)

    @cache
    def is_secret(path: str) -> bool:
        return looks_secret(path, texts.get(path, ""))

    if secret := next(filter(is_secret, context), None):
        raise Refusal(
            "secret_in_context",
            f"{secret} looks like a secret, so no model may see it. Take it out of contextPaths.",
        )
    code = Code({path: texts[path] for path in searched if path in texts})
    found = [[one for one in places if one.path in mutable] for places in locate(code, clues)]
    lines: dict[str, list[int]] = defaultdict(list)
    for place in (place for rank in zip_longest(*found) for place in rank if place):
        lines[place.path].append(place.line)

    files: list[SourceFile] = []
    for path in dict.fromkeys([*(places[0].path for places in found if places), *context, *lines]):
        if is_secret(path):
            omitted.append(Omission(path, "secret"))
        elif path not in texts:
            omitted.append(Omission(path, "binary" if path in readable else "too_large"))
        else:
            text = texts[path]
            if lines[path] and sizes[path] > min(
                limit, limit if path in context else MAX_WHOLE_BYTES
            ):
                text = excerpt(text, lines[path])
            if (size := len(text.encode())) <= limit and len(files) < MAX_FILES:
                files.append(SourceFile(path, text))
                limit -= size
            else:
                omitted.append(Omission(path, "too_large"))

    listed = list(mutable)[:MAX_LISTED_FILES]
    return Snapshot(
        base_sha=sha,
        files=files,
        mutable_files=listed,
        mutable_file_count=len(mutable),
        omitted=omitted[:MAX_LISTED_FILES],
        source_hash=digest({"files": [list(file) for file in files], "mutableFiles": listed}),
        places=[[place for place in places if not is_secret(place.path)] for places in found],
        unsearched=len(source) - len(searched),
    )


def excerpt(text: str, around: Iterable[int]) -> str:
    """The lines near these, with a mark wherever something is left out."""
    lines = text.split("\n")
    starts = {max(1, line - LINES_AROUND) for line in around}
    kept = {n for start in starts for n in range(start, start + 2 * LINES_AROUND + 1)}
    shown, last = [], 0
    for number in [*sorted(n for n in kept if n <= len(lines)), len(lines) + 1]:
        if number > last + 1:
            shown.append(f"[lines {last + 1} to {number - 1} left out]")
        for line in lines[number - 1 : number]:
            shown.append(line if len(line) <= MAX_LINE else f"{line[:MAX_LINE]} [rest left out]")
        last = number
    return "\n".join(shown)


def _affordable(paths: Iterable[str], sizes: Mapping[str, int]) -> list[str]:
    small = [path for path in paths if sizes[path] <= MAX_FILE_BYTES]
    totals = accumulate(sizes[path] for path in small)
    return [path for path, total in zip(small, totals, strict=True) if total <= MAX_SEARCHED_BYTES]


@refusing()
def _read(repository: Repository, sha: str, paths: Iterable[str]) -> dict[str, str]:
    """Those that are text, from one run of git."""
    wanted = sorted(path for path in paths if path.isprintable())
    names = "".join(f"{sha}:{path}\n" for path in wanted).encode()
    output = repository.git.run("cat-file", "--batch=%(objectsize)", stdin=names)
    return dict(_texts(wanted, io.BytesIO(output)))


def _texts(paths: Sequence[str], output: io.BytesIO) -> Iterator[tuple[str, str]]:
    for path in paths:
        size = output.readline().strip()
        if size.isdigit() and b"\0" not in (content := output.read(int(size) + 1)[:-1]):
            # An old file in Latin-1 is still worth reading.
            yield path, content.decode(errors="replace")
