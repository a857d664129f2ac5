"""A target's files at one commit, read many at a time."""

import io
from collections.abc import Iterable
from itertools import accumulate

from mutations.targets.git import MAX_FILE_BYTES, Repository, refusing
from mutations.targets.locating.code import is_source
from mutations.targets.secret_files import looks_secret

MAX_LOADED_BYTES = 32_000_000


class SourceTree:
    def __init__(self, repository: Repository, sha: str) -> None:
        self.repository, self.sha = repository, sha
        self.inside = f"{repository.folder}/" if repository.folder else ""
        files = sorted(repository.files(sha).items())
        self.sizes = {path: size for path, size in files if path.startswith(self.inside)}
        self.texts: dict[str, str] = {}
        self.binaries: set[str] = set()

    def is_source(self, path: str) -> bool:
        return is_source(path.removeprefix(self.inside))

    def is_secret(self, path: str) -> bool:
        return looks_secret(path, self.texts.get(path, ""))

    @refusing()
    def load(self, paths: Iterable[str]) -> dict[str, str]:
        """The texts of as many as the limits allow, in this order, from one run of git."""
        small = [
            path for path in paths if self.sizes[path] <= MAX_FILE_BYTES and path.isprintable()
        ]
        totals = zip(small, accumulate(map(self.sizes.__getitem__, small)), strict=True)
        wanted = [path for path, total in totals if total <= MAX_LOADED_BYTES]
        names = "".join(f"{self.sha}:{path}\n" for path in wanted).encode()
        output = io.BytesIO(
            self.repository.git.run("cat-file", "--batch=%(objectsize)", stdin=names)
        )
        for path in wanted:
            if not (size := output.readline().strip()).isdigit():
                continue
            content = output.read(int(size) + 1)[:-1]
            if b"\0" in content:
                self.binaries.add(path)
            else:
                # An old file in Latin-1 is still worth reading.
                self.texts[path] = content.decode(errors="replace")
        return {path: self.texts[path] for path in wanted if path in self.texts}
