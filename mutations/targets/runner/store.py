"""A private repository that borrows a target's objects.

Every patch, merge and comparison happens here, so neither the target's configuration nor anything
that a command leaves in a checkout has a say in them, and the target itself is only read.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .failure import Failure, naming
from .git import Git, complaint

AUTHOR = ("Darwin", "darwin@localhost")


def remove_tree(folder: Path) -> None:
    """Remove a folder, even where a package manager has made parts of it read-only."""
    for parent, names, _ in os.walk(folder):
        for child in (Path(parent, name) for name in names):
            with suppress(OSError):
                if not child.is_symlink():
                    child.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="darwin-", dir=parent)).resolve()
    try:
        yield folder
    finally:
        remove_tree(folder)


class Store:
    def __init__(self, repository: Path, scratch: Path) -> None:
        source = Git(repository, personal=True)
        facts = source.text("rev-parse", "--show-object-format", "--git-common-dir")
        object_format, folder = facts.split("\n", 1)
        shared, self._format = repository / folder, f"--object-format={object_format}"
        self.path = scratch / "store.git"
        self.git = Git(self.path)
        Git(scratch).run("init", "--bare", "--template=", self._format, str(self.path))
        (self.path / "objects/info/alternates").write_text(f"{shared.resolve() / 'objects'}\n")
        if (shared / "shallow").exists():
            shutil.copy(shared / "shallow", self.path)

    def check_out(self, commit: str, folder: Path) -> None:
        """Make a repository that stands alone, since a sandbox may hide the target."""
        folder.mkdir()
        git = Git(folder)
        git.run("init", "--template=", self._format)
        git.run("fetch", "--depth=2", "--no-tags", str(self.path), commit)
        git.run("checkout", "--detach", commit)

    def record(self, folder: Path, since: str) -> str:
        """The tree of the files in `folder`, without the new ones that git is told to ignore."""
        with self._index(since, folder) as git:
            git.run("add", "--all")
            return git.text("write-tree")

    def update(self, folder: Path, old: str, new: str) -> None:
        """Turn the files in `folder` from the tree `old` into the tree `new`."""
        with self._index(old, folder) as git:
            git.run("update-index", "-q", "--refresh", accept=(0, 1))
            git.run("read-tree", "--reset", "-u", new)

    def apply(self, patch: str, base: str) -> str:
        """The tree that a patch makes of `base`."""
        if patch.count("\r\n") == patch.count("\n"):  # headers too, so a browser's form did it
            patch = patch.replace("\r\n", "\n")
        with self._index(base) as git:
            if patch.strip():
                text = patch if patch.endswith("\n") else f"{patch}\n"
                done = git.attempt("apply", "--cached", "--whitespace=nowarn", stdin=text.encode())
                if done.returncode:
                    raise Failure(
                        "patch_does_not_apply",
                        f"The patch does not apply to {base[:12]}: {complaint(done)}",
                    )
            return git.text("write-tree")

    def merge(self, head: str, onto: str) -> str:
        """The tree of `onto` with the changes of `head`."""
        ancestors = self.git.text("merge-base", "--all", onto, head, accept=(0, 1)).split()
        if not ancestors:
            raise Failure("unrelated_history", f"{head[:12]} shares no history with {onto[:12]}.")
        if ancestors == [onto]:
            return self.tree(head)
        return self._merge_three(ancestors, onto, head)

    def revert(self, commit: str, onto: str, since: str = "") -> str:
        """The tree of `onto` without the changes of `commit`, or of `since..commit`."""
        return self._merge_three([commit], onto, since or self.git.text("rev-parse", f"{commit}^"))

    def tree(self, commit: str) -> str:
        return self.git.text("rev-parse", f"{commit}^{{tree}}")

    def commit(self, tree: str, parent: str, message: str, author: tuple[str, str] = AUTHOR) -> str:
        name, email = author
        identity = {f"GIT_{role}_NAME": name for role in ("AUTHOR", "COMMITTER")}
        identity |= {f"GIT_{role}_EMAIL": email for role in ("AUTHOR", "COMMITTER")}
        text = message.replace("\0", "").strip() + "\n"
        return Git(self.path, identity).text("commit-tree", tree, "-p", parent, stdin=text.encode())

    def _merge_three(self, ancestors: list[str], ours: str, theirs: str) -> str:
        # `merge-tree` needs no files, but cannot be given the ancestor before git 2.40.
        with self._index(ours) as git:
            git.run("checkout-index", "--all", "--index")
            done = git.attempt("merge-recursive", *ancestors, "--", ours, theirs)
            if done.returncode:
                unmerged = {line.split("\t", 1)[1] for line in git.records("ls-files", "-zu")}
                where = naming(sorted(unmerged)) or complaint(done)
                raise Failure(
                    "merge_conflict", f"The change conflicts with {ours[:12]} in: {where}."
                )
            return git.text("write-tree")

    @contextmanager
    def _index(self, tree: str, files: Path | None = None) -> Iterator[Git]:
        with scratch_folder(self.path.parent) as scratch:
            if files is None:
                (files := scratch / "files").mkdir()
            places = {
                "GIT_DIR": self.path,
                "GIT_WORK_TREE": files,
                "GIT_INDEX_FILE": scratch / "index",
            }
            git = Git(files, {name: str(path) for name, path in places.items()})
            git.run("read-tree", tree)
            yield git
