"""A real Gitea on loopback. A colleague owns each repository, and Darwin's account may write."""

import os
import pwd
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.hosting import COLLEAGUE, Hosting
from tests.support.programs import find_program, free_port, wait_for
from tests.support.repositories import Clone

BOT = "darwin-bot"
SETTINGS = """
WORK_PATH = {home}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
LOCAL_ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[repository]
ROOT = {home}/repositories
[repository.signing]
SIGNING_KEY = none
[security]
INSTALL_LOCK = true
[queue]
TYPE = channel
BATCH_LENGTH = 1
[indexer]
ISSUE_INDEXER_TYPE = db
[oauth2]
ENABLED = false
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


class GiteaServer:
    def __init__(self, home, port):
        self.home, self.origin = home, f"http://127.0.0.1:{port}"
        self.client = httpx.Client(base_url=f"{self.origin}/api/v1", trust_env=False, timeout=60)
        self.password = secrets.token_hex(12)

    @classmethod
    @contextmanager
    def running(cls, prepare=lambda home, command, options: None):
        program = find_program("gitea", hint="install it, such as from conda-forge")
        with tempfile.TemporaryDirectory(prefix="darwin-gitea-") as folder:
            home, port = Path(folder).resolve(), free_port()
            (home / "app.ini").write_text(SETTINGS.format(home=home, port=port))
            search = f"{os.defpath}:{os.environ['PATH']}"
            options = {"cwd": home, "env": {"PATH": search, "HOME": folder}}
            if os.geteuid() == 0:  # Gitea will not run as root
                program, nobody = shutil.copy(program, home), pwd.getpwnam("nobody")
                for path in (home, *home.iterdir()):
                    os.chown(path, nobody.pw_uid, nobody.pw_gid)
                options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            command, server = [program, "--config", home / "app.ini"], cls(home, port)
            prepare(home, command, options)
            with (
                server.client,
                (home / "output").open("w") as log,
                subprocess.Popen([*command, "web"], stdout=log, stderr=log, **options) as process,
            ):
                try:
                    wait_for(lambda: server.is_up(process), "Gitea to start")
                    server.add_people(command, options)
                    yield server
                finally:
                    process.kill()

    def is_up(self, process):
        assert process.poll() is None, (self.home / "output").read_text()
        with suppress(httpx.TransportError):
            return self.client.get("/version").is_success

    def add_people(self, command, options):
        person = ["--username", COLLEAGUE, "--email", f"{COLLEAGUE}@example.com", "--admin"]
        create = ["admin", "user", "create", *person, "--password", self.password]
        subprocess.run([*command, *create], check=True, capture_output=True, **options)
        self.colleague_token = self.new_token(COLLEAGUE, ["all"])
        bot = {"username": BOT, "email": f"{BOT}@example.com", "password": self.password}
        self.call("POST", "/admin/users", **bot, must_change_password=False)
        self.token = self.new_token(BOT, ["write:repository", "write:issue"])

    def new_token(self, login, scopes):
        request = {"name": secrets.token_hex(4), "scopes": scopes}
        reply = self.client.post(
            f"/users/{login}/tokens", json=request, auth=(login, self.password)
        )
        return reply.raise_for_status().json()["sha1"]

    def send(self, method, path, **body):
        headers = {"Authorization": f"token {self.colleague_token}"}
        return self.client.request(method, path, json=body or None, headers=headers)

    def call(self, method, path, **body):
        reply = self.send(method, path, **body)
        assert reply.is_success, reply.text
        return reply.json() if reply.content else None


class _OthersRepository(Clone):
    def git(self, *arguments):
        return super().git("-c", f"safe.directory={self.path}", *arguments)


class Gitea(Hosting):
    kind = "gitea"

    def __init__(self, folder, server):
        super().__init__(folder)
        name = f"shop-{secrets.token_hex(4)}"
        self.server, self.token, self.full_name = server, server.token, f"{COLLEAGUE}/{name}"
        self.url = f"{server.origin}/{self.full_name}"
        self.push_url = self.url.replace("//", f"//{COLLEAGUE}:{server.colleague_token}@")
        self.bare = _OthersRepository(server.home / f"repositories/{self.full_name}.git")
        server.call("POST", "/user/repos", name=name, private=True, default_branch="main")
        self.call("PUT", f"/collaborators/{BOT}", permission="write")

    def call(self, method, path, **body):
        """Gitea's API for this repository, as the colleague."""
        return self.server.call(method, f"/repos/{self.full_name}{path}", **body)

    def host(self, clone):
        super().host(clone)
        wait_for(lambda: not self.call("GET", "")["empty"], "Gitea to take in the first push")

    def settle(self):
        def has_caught_up(pull):
            recorded = self.bare.git("rev-parse", f"refs/pull/{pull['number']}/head")
            return recorded == self.tip(pull["head"]["label"])

        wait_for(
            lambda: all(map(has_caught_up, self.call("GET", "/pulls?state=open"))),
            "Gitea to catch up",
        )

    def wait_until_mergeable(self, number):
        """Gitea tries each pull request in the background, and merges none until it has."""
        self.settle()
        wait_for(lambda: self.call("GET", f"/pulls/{number}")["mergeable"], "Gitea's trial merge")

    @property
    def merges(self):
        return sum(pull["state"] == "merged" for pull in self.pulls())

    def pulls(self):
        return [
            {name: pull[name] for name in ("number", "title", "body")}
            | {
                "branch": pull["head"]["label"],
                "state": "merged" if pull["merged"] else pull["state"],
            }
            for pull in self.call("GET", "/pulls?state=all&sort=oldest")
        ]

    def issues(self):
        return self.call("GET", "/issues?state=all&type=issues")

    def close_issue(self, number):
        self.call("PATCH", f"/issues/{number}", state="closed")

    def comments(self, number):
        return [comment["body"] for comment in self.call("GET", f"/issues/{number}/comments")]

    def merge(self, number, method="squash"):
        path = f"/repos/{self.full_name}/pulls/{number}/merge"
        self.wait_until_mergeable(number)
        wait_for(lambda: self.server.send("POST", path, Do=method).is_success, "Gitea to merge")
        return self.call("GET", f"/pulls/{number}")["merge_commit_sha"]

    def close(self, number):
        self.call("PATCH", f"/pulls/{number}", state="closed")

    def approve(self, number):
        self.call("POST", f"/pulls/{number}/reviews", event="APPROVED")

    def request_changes(self, number):
        self.call("POST", f"/pulls/{number}/reviews", event="REQUEST_CHANGES", body="Not yet.")

    def set_status(self, sha, name, state, url=None):
        self.call("POST", f"/statuses/{sha}", context=name, state=state, target_url=url or "")

    def protect(self, branch="main", *, checks=(), approvals=0, up_to_date=False):
        self.call(
            "POST",
            "/branch_protections",
            rule_name=branch,
            enable_push=True,
            enable_status_check=bool(checks),
            status_check_contexts=list(checks),
            required_approvals=approvals,
            block_on_rejected_reviews=bool(approvals),
            block_on_outdated_branch=up_to_date,
        )
        if up_to_date:  # Gitea tells only an admin of this rule
            self.call("PUT", f"/collaborators/{BOT}", permission="admin")
