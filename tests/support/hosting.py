"""What the GitHub and Gitea fixtures share: a repository on a forge, and a colleague's pushes.

Both also have `pulls()`, `comments(n)`, `merges`, `merge(n)`, `close(n)`, `approve(n)`,
`request_changes(n)`, `issues()`, `close_issue(n)`, `set_status(sha, name, state, url)` and
`protect(checks=, approvals=, up_to_date=)`.
"""

from darwin_site.access.actors import System
from darwin_site.jobs import engine
from mutations.targets import services
from mutations.targets.services import add_target, change_target
from tests.support.repositories import Clone

COLLEAGUE = "colleague"


class Hosting:
    """A forge sets `url`, `token`, `push_url` (the colleague's) and `bare` (a `Clone` to read)."""

    def __init__(self, folder):
        self.folder = folder

    def host(self, clone):
        """Put every branch of `clone` on the forge."""
        clone.git("push", "--all", self.push_url)

    def connect(self, clone, target=None, **settings):
        """Host `clone`, and make it the fetched repository of `target` or of a new one."""
        self.host(clone)
        settings = {"repository": self.url, "forge": self.kind, "token": self.token} | settings
        if target:
            change_target(System.COMMAND_LINE, target, **settings)
        else:
            target = add_target(System.COMMAND_LINE, "Shop", **settings)
        engine.execute(services.latest_connection_check(target).public_id)
        return target

    def tip(self, branch="main"):
        return self.bare.git("for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}")

    def read(self, path, branch="main"):
        return self.bare.git("show", f"{branch}:{path}")

    def push(self, files, branch="main", *, force=False, message="A colleague's change"):
        """Commit on `branch`, which starts at main if it is new. `force` replaces its tip."""
        clone = self.colleague()
        clone.git("checkout", "--force", "--detach", self.tip(branch) or self.tip())
        clone.write(files)
        clone.git("add", "--all")
        clone.git("commit", "--message", message, *(["--amend"] if force else []))
        clone.git("push", self.push_url, f"+HEAD:refs/heads/{branch}")
        self.settle()
        return clone.head

    def delete_branch(self, branch):
        self.colleague().git("push", self.push_url, f":refs/heads/{branch}")
        self.settle()

    def settle(self):
        """Wait for what the forge does in the background after a push."""

    def colleague(self):
        """A clone that has every object of the forge's."""
        clone = Clone(self.folder / COLLEAGUE)
        if not clone.path.exists():
            Clone(self.folder).git("init", "--template=", COLLEAGUE)
            (clone.path / ".git/objects/info/alternates").write_text(f"{self.bare.path}/objects\n")
        return clone
