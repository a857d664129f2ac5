"""Every URL, API route and MCP tool, tried as each kind of person against `who_may.txt`."""

import json
import re
from dataclasses import dataclass, field, replace
from datetime import timedelta
from difflib import unified_diff
from io import BytesIO
from itertools import product
from pathlib import Path
from string import Template
from zipfile import ZipFile, is_zipfile

import pytest
from django.conf import settings
from django.contrib.admin.templatetags.admin_urls import admin_urlname
from django.db import connection, connections, transaction
from django.test import Client
from django.urls import URLResolver, get_resolver, resolve, reverse
from django.utils import timezone
from pydantic_core import to_json

from darwin_site.access import codes, services
from darwin_site.access.actors import System
from darwin_site.access.roles import Role
from darwin_site.core.middleware import TOKEN_ROUTES
from darwin_site.jobs import heartbeats
from darwin_site.jobs.models import ProcessKind
from darwin_site.mcp import server
from darwin_site.mcp.server import all_tools
from mutations.targets.services import add_target
from tests.site.rows import (  # noqa: F401
    CIPHERTEXT,
    MARKUP,
    SECRET,
    ids,
    own_ids,
    rows_with_secrets,
    shared_ids,
    target_with_rows,
    teacher,
)
from tests.support.site import signed_in

TABLE = Path(__file__).with_name("who_may.txt")
RECORDS = "/admin/*"
CLI = System.COMMAND_LINE

WRITE = re.compile(r'(?:INSERT(?: OR IGNORE)? INTO|UPDATE|DELETE FROM) "(\w+)"')
FLEETING = re.compile(
    r"'X-Request-ID': '\w+|csrfmiddlewaretoken.{9}\w+|darwin-overlay[=.][\w:.-]+"
    r"|\d\d:\d\d(:[\d.]+)?",
    re.IGNORECASE,
)
PUBLIC_ID = re.compile(r"\b[0-9a-z]{16}\b")
AUDIT_LOG = {"audit_entry", "audit_chainhead"}
TRAFFIC = ("/api/learning/run", "/v1/chat/completions")  # each answer is its own record
NO_STATE = {
    *("observations_summary", "core_keyfingerprint"),  # worked out again
    "jobs_job",  # it names who started it, and what it goes on to change is audited
    "django_session",
}


@dataclass(frozen=True)
class Row:
    least: str
    method: str
    address: str
    body: str = ""
    outsider: str = "-"

    def admits(self, role):
        return self.least == "anybody" or bool(role and role.rank >= Role(self.least).rank)

    def filled(self, names):
        address, body = (Template(text).substitute(names) for text in (self.address, self.body))
        return replace(self, address=address, body=body)


def read_table():
    lines = [line for line in TABLE.read_text().splitlines() if line.strip() and line[0] != "#"]
    return [
        Row(least, method, *rest, outsider=outsider)
        for least, outsider, methods, *rest in (line.split(maxsplit=4) for line in lines)
        for method in methods.split(",")
    ]


def routes(patterns=None, before="", namespace=""):
    """Each route, and whether it is one of Django's admin."""
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        route = before + str(pattern.pattern).removeprefix("^")
        if isinstance(pattern, URLResolver):
            yield from routes(pattern.url_patterns, route, pattern.namespace or namespace)
        else:
            yield route, namespace == "admin"


def route_of(address):
    return resolve(re.sub(r"\$\w+|\{\w+\}", "1", address.partition("?")[0])).route.removeprefix("^")


@pytest.fixture
def tools(settings):
    settings.MCP_TOOL_PROFILE = "full"
    return {tool.name: tool for tool in all_tools()}


def test_every_route_and_tool_has_a_row(client, tools):
    rows = read_table()
    web = [row for row in rows if row.method != "TOOL" and row.address != RECORDS]
    listed = {(route_of(row.address), row.method) for row in web}
    operations = {
        (route_of(path), method.upper())
        for api in ("/api", "/v1")
        for path, methods in client.get(f"{api}/openapi.json").json()["paths"].items()
        for method in methods
    }

    lacking = {route for route, is_admin in routes() if not is_admin} - {one for one, _ in listed}
    lacking |= {f"{method} {route}" for route, method in operations - listed}
    lacking |= set(tools) - {row.address for row in rows if row.method == "TOOL"}

    assert not lacking, f"Add a row to {TABLE.name} for each of:\n" + "\n".join(sorted(lacking))


@dataclass
class Answer:
    status: int = 0
    """401 also stands for being sent to sign in."""
    text: str = ""
    read_the_body: bool = False
    written: set[str] = field(default_factory=set)

    def note_query(self, execute, sql, *arguments):
        if write := WRITE.match(sql):
            self.written.add(write[1])
        return execute(sql, *arguments)

    @property
    def changed(self):
        return self.written - NO_STATE - AUDIT_LOG

    @property
    def lines(self):
        """Without what differs each time: secrets, moments, and the ids of rows that it made."""
        text = FLEETING.sub("", self.text)
        return [str(self.status), *(PUBLIC_ID.sub("", text) if self.written else text).splitlines()]


class Caller:
    """Pages get the person's login, and everything else their token."""

    def __init__(self, role, tools, targets=None):
        self.role, self.tools, self.token, self.login = role, tools, "", ""
        self.name, self.is_limited = "limited" if targets else str(role or "nobody"), bool(targets)
        self.ids = dict.fromkeys(("own_token", "own_job", "own_conversation", "own_upload"), "none")
        self.client = Client(raise_request_exception=False)
        if role:
            user = services.add_user(
                CLI, self.name, role, email="a@example.com", domains=["hr"], targets=targets
            )
            self.token = services.create_token(user, user, "walk")
            user.tokens.update(last_used_at=timezone.now() + timedelta(days=1))  # or a use writes
            self.login = signed_in(user).cookies["darwin_session"].value
            self.ids = own_ids(user)

    def answer(self, row):
        """Whatever it changed is undone."""
        answer, ask = Answer(), self._call if row.method == "TOOL" else self._request
        with transaction.atomic(), connection.execute_wrapper(answer.note_query):
            answer.status = ask(row, answer)
            transaction.set_rollback(True)
        return answer

    def _call(self, row, answer):
        tool = server._as_owner_of(lambda: self.token, self.tools[row.address])
        result = tool(**json.loads(row.body or "{}"))
        answer.text = to_json(result, indent=1, fallback=str).decode()
        if not getattr(result, "is_error", False):
            return 200
        code = json.loads(result.content[0].text)["error"]["code"]
        if code.startswith("unknown_"):
            return 404
        return {"invalid_token": 401, "forbidden": 403}.get(code, 400)

    def _request(self, row, answer):
        is_api = row.address.startswith(TOKEN_ROUTES)
        self.client.cookies.clear()
        headers = {}
        if self.role and (is_api or row.least == "signed"):
            headers["Authorization"] = f"Bearer {self.token}"
        if self.role and not is_api:
            self.client.cookies["darwin_session"] = self.login
        self.client.cookies.pop(settings.CSRF_COOKIE_NAME, None)  # so only a view reads the body
        is_json = row.body.startswith("{")
        kind = "application/json" if is_json else "application/x-www-form-urlencoded"
        reply = self.client.generic(row.method, row.address, row.body, kind, headers=headers)
        answer.text = f"{reply.headers} {_text_of(reply)}"
        answer.read_the_body = reply.wsgi_request._read_started
        sent_to = reply.get("Location", "")
        if sent_to.partition("?")[0] in ("/admin/", "/admin/login/"):  # Django's admin refuses so
            return 403 if self.role else 401
        return 401 if sent_to.startswith("/login/?next=") else reply.status_code


def _text_of(reply):
    content = reply.getvalue()
    if is_zipfile(BytesIO(content)):
        archive = ZipFile(BytesIO(content))
        content = b"\n".join(map(archive.read, archive.namelist()))
    return content.decode(errors="replace")


def as_expected(row, caller, status, *, is_outside):
    if row.least == "signed":
        return 400 <= status < 500 and status != 405
    if is_outside and row.outsider == "missing":
        return status == 404
    if not row.admits(caller.role):
        return status == (403 if caller.role else 401)
    if caller.is_limited and row.outsider == "closed":
        return status == 403
    # Not for each caller, as the first may have deleted a file, which no rollback brings back.
    must_find_its_rows = caller.is_limited or caller.role == row.least
    if status == 404 and must_find_its_rows and row.least != "anybody":
        return row.address == "/tour/"  # only the sample has one
    return status < 500 and status not in (401, 403, 405)


def records():
    """An admin's own visits to these are in `test_every_model_has_an_admin_page_that_opens`."""
    for route, is_admin in routes():
        if is_admin:
            address = re.sub(r"\(\?P<app_label>.*\)", "audit", route).removesuffix("$")
            yield Row("admin", "GET", "/" + re.sub(r"<[^>]+>", "1", address))


def faults(row, caller, answer, *, is_outside):
    if not as_expected(row, caller, answer.status, is_outside=is_outside):
        yield f"is for {row.least}, but got {answer.status}"
    if answer.changed and (row.method == "GET" or answer.status in (401, 403, 404)):
        yield f"must change nothing, but wrote to {answer.changed}"
    if answer.changed and not answer.written & AUDIT_LOG and row.address not in TRAFFIC:
        yield f"wrote to {answer.changed} with no audit entry"
    if SECRET in answer.text or CIPHERTEXT in answer.text:
        yield "shows a stored secret"
    if MARKUP in answer.text and "text/html" in answer.text:
        yield "lets somebody's text through as markup"


@pytest.fixture
def _walkable(monkeypatch, db):
    monkeypatch.setattr(connections, "close_all", lambda: None)  # a tool would end the transaction
    monkeypatch.setattr(codes, "new_secret", lambda: "A" * 32)  # or its page would always differ
    for part in ProcessKind:
        heartbeats.beat(part)  # or /healthz/all would fail
    monkeypatch.setattr(heartbeats, "DEAD_AFTER", timedelta(days=1))


@pytest.mark.slow
@pytest.mark.usefixtures("_walkable")
@pytest.mark.parametrize(
    "roles",
    [
        pytest.param([Role.ADMIN], id="admin", marks=pytest.mark.stack),
        pytest.param([None, *list(Role)[:-1]], id="others"),
    ],
)
def test_each_role_gets_exactly_as_far_as_the_table_says(roles, ids, tools):  # noqa: F811
    """On the way, text stays text, no secret is shown, and every change is an audited POST."""
    callers = [Caller(role, tools) for role in roles]
    rows = [row for row in read_table() if row.address != RECORDS]
    if Role.ADMIN in roles:
        rows += [
            Row("admin", "GET", reverse(admin_urlname(row._meta, "change"), args=[row.pk]))
            for row in rows_with_secrets()
        ]
    else:
        rows += records()
        add_target(CLI, "blog")
        callers.append(Caller(Role.REVIEWER, tools, targets=["blog"]))

    wrong = [
        f"{row.method} {row.address}, as {caller.name}, {fault}"
        for row, caller in product(rows, callers)
        for answer in [caller.answer(row.filled(ids | caller.ids))]
        for fault in faults(row, caller, answer, is_outside=caller.is_limited)
    ]

    assert not wrong, "\n".join(wrong)


@pytest.mark.slow
@pytest.mark.stack
@pytest.mark.usefixtures("_walkable")
def test_another_target_changes_nothing_that_a_limited_person_sees(shared_ids, tools, tmp_path):  # noqa: F811
    """They ask for their own target's rows and for the other's, with and without it."""
    table = [row for row in read_table() if row.least not in ("anybody", "signed", "admin")]
    with target_with_rows("blog", tmp_path) as own:
        caller = Caller(Role.REVIEWER, tools, targets=["blog"])
        theirs = [row.filled(shared_ids | own | caller.ids) for row in table]
        with transaction.atomic(), target_with_rows("shop", tmp_path) as other:
            add_target(CLI, "wiki")  # a new target has home items of its own
            foreign = [row.filled(shared_ids | other | caller.ids) for row in table]
            asked = list(dict.fromkeys([*theirs, *foreign]))
            beside_it = {row: caller.answer(row) for row in asked}
            transaction.set_rollback(True)
        alone = {row: caller.answer(row) for row in asked}

    wrong = [
        f"{row.method} {row.address} {fault}"
        for row in theirs
        for fault in faults(row, caller, beside_it[row], is_outside=False)
    ]
    wrong += [
        f"{row.method} {row.address} differs:\n" + "\n".join(difference)
        for row in asked
        if (difference := list(unified_diff(alone[row].lines, beside_it[row].lines, n=0)))
    ]
    assert not wrong, "\n".join(wrong)


@pytest.mark.slow
@pytest.mark.usefixtures("_walkable")
def test_a_method_with_no_row_does_nothing(ids):  # noqa: F811
    """A page's function is given every method, so only trying one shows whether it is in use."""
    admin = Caller(Role.ADMIN, {})
    web = [row for row in read_table() if row.method != "TOOL" and row.address != RECORDS]
    listed = {(route_of(row.address), row.method) for row in web}
    addresses = {route_of(row.address): row.filled(ids | admin.ids).address for row in web}
    lacking = []

    for (route, address), method in product(addresses.items(), ("GET", "POST")):
        if (route, method) not in listed:
            answer = admin.answer(Row("admin", method, address, "a=b"))
            is_served = method == "GET" and answer.status < 400
            if is_served or answer.read_the_body or answer.changed:
                lacking.append(f"{method} {address}")

    assert not lacking, f"Add a row to {TABLE.name} for each of:\n" + "\n".join(lacking)
