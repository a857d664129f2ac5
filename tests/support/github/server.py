"""The HTTP side: tokens, faults, ETags, paging, git's own protocol, and the description's checks.

An API route is a function, named by GitHub's own id for the operation:

    @route("pulls/get", needs="pull_requests=read")
    def get_pull(github, request):
        return Answer(200, {"number": int(request.path["pull_number"])})

A reply may leave out required fields, which are given blank values.
"""

import base64
import hashlib
import json
import subprocess
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.support.github import description
from tests.support.repositories import ENVIRONMENT

API_VERSION = "2022-11-28"
ROUTES = {}


def route(operation_id, *, needs=""):
    def register(function):
        ROUTES[operation_id] = function, needs
        return function

    return register


@dataclass
class Answer:
    status: int
    body: object = None
    headers: dict = field(default_factory=dict)


def error(status, message, **headers):
    return Answer(status, {"message": message}, headers)


@dataclass
class Request:
    operation: str
    path: dict = field(default_factory=dict)
    query: dict = field(default_factory=dict)
    body: object = None
    status: int = 0

    def page(self, items, under=None, **more):
        """The part of a list that was asked for, wrapped `under` a key if GitHub wraps it."""
        size, number = min(int(self.query.get("per_page", 30)), 100), int(self.query.get("page", 1))
        part = items[size * (number - 1) : size * number]
        body = {"total_count": len(items), under: part, **more} if under else part
        following = f'<?{urlencode(self.query | {"page": number + 1})}>; rel="next"'
        return Answer(200, body, {"Link": following} if size * number < len(items) else {})


@dataclass
class Fault:
    how: object
    after: bool
    times: int

    def answer(self, github):
        """None stands for no reply at all."""
        if callable(self.how):
            return self.how()
        if self.how == "hang":
            github.released.wait(120)
        if self.how == "rate_limit":
            reset = str(int(time.time()) + 90)
            limit = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": reset}
            return error(403, "API rate limit exceeded for user ID 1.", **limit)
        if self.how == "secondary_rate_limit":
            return error(429, "You have exceeded a secondary rate limit.", **{"retry-after": "30"})
        return error(self.how, "Server Error") if isinstance(self.how, int) else None


class Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        self.github, self.address = self.server.github, urlsplit(self.path)
        try:
            serve = self.api if self.address.path.startswith("/api/") else self.git
            answer = serve(self.read_body())
        except Exception:
            self.github.violations.append(traceback.format_exc())
            answer = error(500, "The test server failed")
        if answer:
            with suppress(ConnectionError):
                self.reply(answer)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any  # noqa: N815

    def api(self, content):
        body = json.loads(content) if content else None
        if self.address.path == "/api/graphql":
            request = Request("graphql", body=body)
            return self.with_faults(request, lambda: self.call(request))
        if not self.address.path.startswith("/api/v3/"):
            return error(404, "Not Found")
        operation, match = self.find_operation()
        path = {name: unquote(value) for name, value in match.groupdict().items()}
        request = Request(operation.id, path, dict(parse_qsl(self.address.query)), body)
        problems = list(operation.request_problems(request.query, body))
        if "Authorization" in self.headers and self.headers["X-GitHub-Api-Version"] != API_VERSION:
            problems.append("the API's version is not pinned")
        if answer := self.with_faults(request, lambda: self.call(request)):
            answer.body, wrong = operation.complete(answer.status, answer.body)
            problems += [f"in the reply, {problem}" for problem in wrong]
            answer = self.conditional(answer)
            request.status = answer.status
        self.github.violations += [f"{operation.id}: {problem}" for problem in problems]
        return answer

    def find_operation(self):
        path = self.address.path.removeprefix("/api/v3")
        for operation in (description.operations()[name] for name in ROUTES if name != "graphql"):
            if operation.method == self.command and (match := operation.pattern.fullmatch(path)):
                return operation, match
        raise LookupError(f"No route for {self.command} {path}")

    def with_faults(self, request, act):
        github = self.github
        with github.lock:
            github.requests.append(request)
            fault = next((f for f in github.faults.get(request.operation, []) if f.times), None)
            if fault is None:
                return act()
            fault.times -= 1
            answer = act() if fault.after else None
        instead = fault.answer(github)
        if not callable(fault.how) or isinstance(instead, Answer):
            return instead
        with github.lock:
            return answer or act()

    def call(self, request):
        github = self.github
        function, needs = ROUTES[request.operation]
        if self.headers["Authorization"] != f"Bearer {github.token}":
            return error(401, "Bad credentials")
        if "repo" in request.path and "{owner}/{repo}".format(**request.path) != github.full_name:
            return error(404, "Not Found")
        if not github.allows(needs):
            message = "Resource not accessible by personal access token"
            return error(403, message, **{"x-accepted-github-permissions": needs})
        return function(github, request)

    def conditional(self, answer):
        if self.command != "GET" or answer.status != 200:
            return answer
        tag = f'W/"{hashlib.sha256(json.dumps(answer.body).encode()).hexdigest()}"'
        if self.headers["If-None-Match"] == tag:
            return Answer(304, headers={"ETag": tag})
        return Answer(200, answer.body, answer.headers | {"ETag": tag})

    def git(self, content):
        github, pushes = self.github, "git-receive-pack" in self.path
        given = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        if given.partition(b":")[2] != github.token.encode() and (
            pushes or given or github.private
        ):
            return Answer(401, b"", {"WWW-Authenticate": 'Basic realm="GitHub"'})
        if not self.address.path.startswith(f"/{github.full_name}.git/"):
            return Answer(404, b"Repository not found.")
        if not github.allows("contents=write" if pushes else "contents=read"):
            return Answer(403, b"Write access to repository not granted.")
        name = "git/push" if pushes else "git/fetch"
        request = Request(name if self.command == "POST" else f"{name}-refs")
        answer = self.with_faults(request, lambda: self.git_backend(content))
        return (
            answer
            if not answer or answer.status == 200
            else Answer(answer.status, b"", answer.headers)
        )

    def git_backend(self, content):
        variables = {
            "GIT_PROJECT_ROOT": str(self.github.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "darwin",
            "MAY_WRITE_WORKFLOWS": str(self.github.allows("workflows=write")),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": self.address.path,
            "QUERY_STRING": self.address.query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        done = subprocess.run(
            ["git", "http-backend"], input=content, env=ENVIRONMENT | variables, capture_output=True
        )
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return Answer(int(headers.pop("Status", "200")[:3]), body, headers)

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        content = b""
        while size := int(self.rfile.readline(), 16):
            content += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return content

    def reply(self, answer):
        body, headers = answer.body, {"X-GitHub-Request-Id": "0:0", **answer.headers}
        if not isinstance(body, bytes):
            body = b"" if body is None else json.dumps(body).encode()
            headers["Content-Type"] = "application/json; charset=utf-8"
        self.send_response(answer.status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass
