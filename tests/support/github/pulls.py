"""Pull requests: their state in git, merging under a branch's rules, and the merge queue."""

import subprocess
from dataclasses import dataclass, field

from tests.support.github import description
from tests.support.github.server import Answer, error, route
from tests.support.repositories import ENVIRONMENT

BOT = "darwin-bot"
MAX_LISTED_FILES = 3_000
CHANGES = {"A": "added", "D": "removed", "M": "modified", "R": "renamed", "T": "changed"}
READ, WRITE = "pull_requests=read", "pull_requests=write"


@dataclass
class Pull:
    number: int
    branch: str
    into: str
    title: str
    body: str
    head: str
    state: str = "open"
    draft: bool = False
    queued: bool = False
    merge_commit: str = ""
    fork: str = ""
    ended_by: str = ""
    reviews: list = field(default_factory=list)
    comments: list = field(default_factory=list)

    def follow(self, github):
        """An open pull request follows its branch, and closes when that is deleted."""
        if self.state == "open" and (tip := github.tip(self.branch)) != self.head:
            self.head, self.queued = tip or self.head, False
            self.state = "open" if tip else "closed"
        return self

    def summary(self, github):
        self.follow(github)
        state = "merged" if self.merge_commit else self.state
        return {name: getattr(self, name) for name in ("number", "branch", "title", "body")} | {
            "state": state
        }

    def merged_tree(self, github):
        trial = ["git", "merge-tree", "--write-tree", f"refs/heads/{self.into}", self.head]
        done = subprocess.run(trial, cwd=github.bare.path, env=ENVIRONMENT, capture_output=True)
        assert done.returncode in (0, 1), done.stderr
        return "" if done.returncode else done.stdout.decode().strip()

    def fork_point(self, github):
        return self.fork or github.bare.git("merge-base", f"refs/heads/{self.into}", self.head)

    def unmet(self, github):
        """GitHub's word for the state, and its message for a merge, while a rule is not met."""
        if not (rules := github.protections.get(self.into)):
            return None
        passed = {n for n, s in github.statuses[self.head].items() if s["state"] == "success"}
        runs = github.check_runs[self.head].items()
        passed |= {n for n, run in runs if run["conclusion"] in ("success", "neutral", "skipped")}
        opinions = list(dict(self.reviews).values())
        if (
            rules.up_to_date
            and not rules.queue
            and self.fork_point(github) != github.tip(self.into)
        ):
            return "behind", "Required status checks are expected."
        if waiting := [name for name in rules.checks if name not in passed]:
            return "blocked", f'Required status check "{waiting[0]}" is expected.'
        if opinions.count("APPROVED") < rules.approvals or (
            rules.approvals and "CHANGES_REQUESTED" in opinions
        ):
            return "blocked", f"At least {rules.approvals} approving review is required."
        return None

    def merge(self, github, method, login, message=None):
        self.follow(github)
        base, self.fork = github.tip(self.into), self.fork_point(github)
        parents = ["-p", base, *(["-p", self.head] if method == "merge" else [])]
        text = message or f"{self.title} (#{self.number})"
        commit = github.bare.git("commit-tree", self.merged_tree(github), *parents, "-m", text)
        github.bare.git("update-ref", f"refs/heads/{self.into}", commit, base)
        self.state, self.merge_commit, self.ended_by = "closed", commit, login
        github.merges += 1
        return commit

    def close(self, github, login):
        self.follow(github)
        self.state, self.ended_by, self.queued = "closed", login, False

    def in_list(self, github):
        return {
            "number": self.number,
            "state": self.state,
            "title": self.title,
            "body": self.body,
            "draft": self.draft,
            "html_url": f"{github.url}/pull/{self.number}",
            "head": {"ref": self.branch, "sha": self.head},
            "base": {"ref": self.into, "sha": github.tip(self.into)},
            "merge_commit_sha": self.merge_commit or "f" * 40,  # GitHub's trial merge
        }

    def in_full(self, github):
        mergeable, state = None, "unknown"
        if self.state == "open" and github.knows_mergeability:
            mergeable = bool(self.merged_tree(github))
            state = (self.unmet(github) or ["clean"])[0] if mergeable else "dirty"
        return self.in_list(github) | {
            "merged": bool(self.merge_commit),
            "merged_by": {"login": self.ended_by} if self.merge_commit else None,
            "mergeable": mergeable,
            "mergeable_state": state,
        }


def pull_route(operation_id, needs):
    def register(function):
        @route(operation_id, needs=needs)
        def with_pull(github, request):
            number = int(request.path.get("pull_number") or request.path["issue_number"])
            if pull := github.pull_requests.get(number):
                return function(github, request, pull.follow(github))
            return error(404, "Not Found")

    return register


def _invalid(message):
    problem = {"resource": "PullRequest", "code": "custom", "message": message}
    return Answer(422, {"message": "Validation Failed", "errors": [problem]})


@route("pulls/list", needs=READ)
def list_pulls(github, request):
    state, head = request.query.get("state", "open"), request.query.get("head", "")
    return request.page(
        [
            pull.in_list(github)
            for pull in reversed(github.pull_requests.values())
            if state in ("all", pull.follow(github).state)
            and (":" not in head or head == f"acme:{pull.branch}")
        ]
    )


@route("pulls/create", needs=WRITE)
def create_pull(github, request):
    given = request.body
    branch, into = given["head"].removeprefix("acme:"), given["base"]
    if not (github.tip(branch) and github.tip(into)):
        return _invalid("The head or the base is not a branch.")
    if not github.bare.git("rev-list", f"refs/heads/{into}..refs/heads/{branch}"):
        return _invalid(f"No commits between {into} and {branch}")
    if any(p["branch"] == branch and p["state"] == "open" for p in github.pulls()):
        return _invalid(f"A pull request already exists for acme:{branch}.")
    number = len(github.pull_requests) + len(github.filed) + 1
    pull = Pull(number, branch, into, given["title"], given.get("body", ""), github.tip(branch))
    github.pull_requests[number] = pull
    return Answer(201, pull.in_full(github) | {"mergeable": None, "mergeable_state": "unknown"})


@pull_route("pulls/get", READ)
def get_pull(github, request, pull):
    return Answer(200, pull.in_full(github))


@pull_route("pulls/update", WRITE)
def update_pull(github, request, pull):
    if request.body.get("state") == "closed" and pull.state == "open":
        pull.close(github, BOT)
    return Answer(200, pull.in_full(github))


@pull_route("pulls/list-files", READ)
def list_files(github, request, pull):
    compare = ("diff-tree", "-r", "-z", "-M", "--name-status", pull.fork_point(github), pull.head)
    words, files = iter(github.bare.git(*compare).split("\0")[:-1]), []
    for change in words:
        before = {"previous_filename": next(words)} if change[0] == "R" else {}
        files.append({**before, "filename": next(words), "status": CHANGES[change[0]]})
    return request.page(files[:MAX_LISTED_FILES])


@pull_route("pulls/list-reviews", READ)
def list_reviews(github, request, pull):
    return request.page([{"user": {"login": who}, "state": state} for who, state in pull.reviews])


@pull_route("issues/get", READ)
def get_issue(github, request, pull):
    closer = {"login": pull.ended_by} if pull.ended_by else None
    return Answer(200, {"number": pull.number, "state": pull.state, "closed_by": closer})


@pull_route("issues/create-comment", WRITE)
def comment(github, request, pull):
    pull.comments.append(request.body["body"])
    return Answer(201, {"body": request.body["body"]})


@pull_route("pulls/merge", "contents=write")
def merge_pull(github, request, pull):
    given, rules = request.body or {}, github.protections.get(pull.into)
    method = given.get("merge_method", "merge")
    if pull.state != "open" or pull.draft or not pull.merged_tree(github):
        return error(405, "Pull Request is not mergeable")
    if given.get("sha", pull.head) != pull.head:
        return error(409, "Head branch was modified. Review and try the merge again.")
    if not github.settings.get(f"allow_{method}_merge", True):
        return error(405, "Squash merges are not allowed on this repository.")
    if rules and rules.queue:
        return error(405, "Changes must be made through the merge queue.")
    if unmet := pull.unmet(github):
        return error(405, unmet[1])
    message = f"{given.get('commit_title', pull.title)}\n\n{given.get('commit_message', '')}"
    commit = pull.merge(github, method, BOT, message)
    return Answer(200, {"sha": commit, "merged": True, "message": "Merged"})


@route("graphql", needs=READ)
def graphql(github, request):
    from graphql import GraphQLError, graphql_sync

    def find(info, number):
        pull = github.pull_requests[number].follow(github)
        rules = github.protections.get(pull.into)
        enabled = bool(rules and rules.queue)
        return {"id": f"PR_{number}", "isInMergeQueue": pull.queued, "isMergeQueueEnabled": enabled}

    def enqueue(info, **arguments):
        given = arguments["input"]
        pull = github.pull_requests[int(given["pullRequestId"].removeprefix("PR_"))].follow(github)
        if pull.state != "open" or pull.queued or given["expectedHeadOid"] != pull.head:
            raise GraphQLError("Pull request cannot be added to the merge queue")
        if unmet := pull.unmet(github):
            raise GraphQLError(unmet[1])
        pull.queued = True
        return {}

    root = {
        "repository": lambda info, **names: {"pullRequest": find},
        "enqueuePullRequest": enqueue,
    }
    query, variables = request.body["query"], request.body["variables"]
    result = graphql_sync(description.graphql_schema(), query, root, variable_values=variables)
    errors = result.errors or []
    github.violations += [str(e) for e in errors if not isinstance(e.original_error, GraphQLError)]
    refusals = [{"type": "UNPROCESSABLE", "message": e.message} for e in errors]
    return Answer(200, {"data": result.data} | ({"errors": refusals} if refusals else {}))
