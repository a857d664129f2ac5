"""One repository's state, and what people and other services do to it."""

import threading
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import ThreadingHTTPServer

from django.core.cache import cache

from tests.support.github import description, issues, pulls, repository  # noqa: F401
from tests.support.github.server import Fault, Handler
from tests.support.hosting import COLLEAGUE, Hosting
from tests.support.repositories import Clone

PERMISSIONS = {
    **dict.fromkeys(["contents", "pull_requests", "issues", "actions", "workflows"], "write"),
    **dict.fromkeys(["administration", "checks", "statuses", "deployments", "secrets"], "read"),
}
# Without the permission, a pushed workflow must be on some branch, with that path and content.
WORKFLOW_RULE = """#!/bin/sh
[ "$MAY_WRITE_WORKFLOWS" = False ] || exit 0
workflows() { git ls-tree -r "$1" -- .github/workflows 2>/dev/null; }
known=$(for tip in $(git for-each-ref --format='%(objectname)' refs/heads); do workflows $tip; done)
while read -r old new ref; do
  path=$(workflows "$new" | grep -vxF "${known:-none}" | head -1 | cut -f2)
  [ -z "$path" ] && continue
  echo "refusing to allow a Personal Access Token to create or update workflow \\`$path\\`" \\
    "without \\`workflow\\` scope" >&2
  exit 1
done
"""


@dataclass
class Protection:
    checks: list = field(default_factory=list)
    approvals: int = 0
    up_to_date: bool = False
    queue: bool = False
    ruleset: bool = False
    merge_methods: tuple = ("merge", "squash", "rebase")


class GitHub(Hosting):
    kind = "github"
    full_name = "acme/shop"

    def __init__(self, folder, origin):
        super().__init__(folder)
        self.origin, self.url = origin, f"{origin}/{self.full_name}"
        self.api_url = f"{origin}/api/v3"
        self.token = "github_pat_of_the_test_server"
        self.permissions = dict(PERMISSIONS)
        self.private = True
        self.settings = {"allow_squash_merge": True, "archived": False}
        self.bare = Clone(folder / f"{self.full_name}.git")
        self.push_url = str(self.bare.path)
        self.bare.path.mkdir(parents=True)
        self.bare.git("init", "--bare", "--template=", "--initial-branch=main")
        (hook := self.bare.path / "hooks/pre-receive").parent.mkdir()
        hook.write_text(WORKFLOW_RULE)
        hook.chmod(0o755)

        self.lock, self.released = threading.RLock(), threading.Event()
        self.requests, self.violations, self.faults = [], [], defaultdict(list)
        self.pull_requests, self.protections = {}, {}
        self.statuses, self.check_runs = defaultdict(dict), defaultdict(dict)
        self.deployments, self.workflow_runs = [], []
        self.filed, self.has_issues = [], True
        self.merges = 0
        self.knows_mergeability = True

    @classmethod
    @contextmanager
    def running(cls, folder):
        """Fails at its end if any request or reply departed from GitHub's description."""
        description.operations()
        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            server.github = github = cls(folder, f"http://127.0.0.1:{server.server_port}")
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            try:
                yield github
            finally:
                github.released.set()
                server.shutdown()
                cache.clear()
        assert not github.violations, "\n".join(github.violations)

    def allows(self, needs):
        name, _, level = needs.partition("=")
        return not needs or self.permissions.get(name) in (level, "write")

    def fail(self, operation, how, *, after=False, times=1):
        """Spoil the next calls of an operation, before or `after` they take effect.

        `how` is a status, "rate_limit", "secondary_rate_limit", "drop" (no reply) or "hang" (none
        until `released` is set). It may be a function, which runs at that moment and may return
        an `Answer` to send instead. Operations have GitHub's ids, such as "pulls/merge"; there
        are also "graphql", "git/fetch-refs", "git/fetch", "git/push-refs" and "git/push".
        """
        self.faults[operation].append(Fault(how, after, times))

    def lift_rate_limit(self):
        """As if the time that Darwin was told to wait had passed."""
        cache.clear()

    def calls(self, operation):
        return [request for request in self.requests if request.operation == operation]

    def pulls(self):
        with self.lock:
            return [pull.summary(self) for pull in self.pull_requests.values()]

    def issues(self):
        return self.filed

    def close_issue(self, number):
        next(one for one in self.filed if one["number"] == number)["state"] = "closed"

    def comments(self, number):
        return self.pull_requests[number].comments

    def merge(self, number, method="squash"):
        with self.lock:
            return self.pull_requests[number].merge(self, method, COLLEAGUE)

    def close(self, number):
        with self.lock:
            self.pull_requests[number].close(self, COLLEAGUE)

    def approve(self, number, login=COLLEAGUE):
        self.pull_requests[number].reviews.append((login, "APPROVED"))

    def request_changes(self, number, login=COLLEAGUE):
        self.pull_requests[number].reviews.append((login, "CHANGES_REQUESTED"))

    def protect(self, branch="main", **rules):
        """Classic protection, or with `ruleset=True` a ruleset. `queue=True` adds a merge queue."""
        self.protections[branch] = Protection(**rules)

    def run_queue(self, *, passes=True):
        """The merge queue merges what it holds, or throws it out."""
        with self.lock:
            for pull in (pull for pull in self.pull_requests.values() if pull.queued):
                pull.queued = False
                if passes:
                    pull.merge(self, "squash", pulls.BOT)

    def set_status(self, sha, name, state, url=None, description=None):
        status = {"context": name, "state": state, "target_url": url, "description": description}
        self.statuses[sha][name] = status

    def set_check_run(self, sha, name, conclusion):
        """A job of the repository's own CI. A conclusion of None is still running."""
        self.check_runs[sha][name] = {
            "name": name,
            "head_sha": sha,
            "status": "completed" if conclusion else "in_progress",
            "conclusion": conclusion,
            "html_url": f"{self.url}/actions/runs/{repository.ci_run_id(sha)}",
        }

    def deploy(self, sha, state, url="", environment="Preview"):
        """A host reports on its deployment of a commit."""
        key = {"sha": sha, "environment": environment}
        found = next((d for d in self.deployments if d["facts"].items() >= key.items()), None)
        if found is None:
            found = {"facts": {"id": len(self.deployments) + 1, **key}, "statuses": []}
            self.deployments.insert(0, found)
        found["statuses"].insert(0, {"state": state, "environment_url": url})
