"""Every URL, API route and MCP tool, tried as nobody and as each role against `who_may.txt`."""

import json
import re
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from string import Template

import pytest
from django.db import connections, transaction
from django.test import Client
from django.urls import URLResolver, get_resolver, resolve

from darwin_site import registry
from darwin_site.access import people, tokens
from darwin_site.access.actors import System
from darwin_site.access.roles import Role
from darwin_site.core.middleware import TOKEN_ROUTES
from darwin_site.gateway.models import ModelProfile
from darwin_site.jobs import heartbeats
from darwin_site.jobs.models import Part
from darwin_site.mcp import server
from learning.models import Task
from mutations.genome.notices.models import Webhook
from mutations.memory.models import Allowance
from tests.support.delivery import contract, shop  # noqa: F401
from tests.support.harness import EXAMPLE, EXAMPLE_PAGE
from tests.support.portfolio import make_pack
from tests.support.site import signed_in
from tests.support.vault import put

TABLE = Path(__file__).with_name("who_may.txt")
RECORDS = "/admin/*"
CLI = System.COMMAND_LINE


@dataclass(frozen=True)
class Row:
    least: str
    method: str
    address: str
    body: str = ""

    def admits(self, role):
        return self.least == "anybody" or bool(role and role.rank >= Role(self.least).rank)

    def filled(self, ids):
        address, body = (Template(text).substitute(ids) for text in (self.address, self.body))
        return Row(self.least, self.method, address, body)


def read_table():
    lines = [line for line in TABLE.read_text().splitlines() if line.strip() and line[0] != "#"]
    split = (line.split(maxsplit=3) for line in lines)
    return [Row(least, one, *rest) for least, methods, *rest in split for one in methods.split(",")]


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
    return {tool.name: tool for listed in registry.mcp_tools for tool in listed()}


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


@pytest.fixture
def ids(shop):  # noqa: F811
    """Rows for the routes that look their object up before they ask for a role."""
    target, document = shop.target, put("hr", "leave", "Leave is 25 days a year.")
    variable = target.variables.create(purpose="validation", name="NAME")
    pack = target.packs.get()
    task = Task.objects.create(name="triage", output_schema={"type": "string"})
    exchange = task.lanes.create().exchanges.create(
        input="Help", teacher_output="billing", source="remote", reason="taught"
    )
    return {
        "slug": target.slug,
        "pack": pack.public_id,
        "version": pack.app_version,
        "analysis": shop.manifest.analysis.public_id,
        "manifest": shop.manifest.public_id,
        "execution": shop.implement().public_id,
        "document": document.public_id,
        "variable": variable.public_id,
        "webhook": Webhook.objects.create(target=target, label="Chat").public_id,
        "allowance": Allowance.objects.create(target=target, document=document).public_id,
        "other": make_pack(target, app_version="2.0", participants=2).app_version,
        "profile": ModelProfile.objects.create(name="Local").public_id,
        "exchange": exchange.public_id,
        "contract": json.dumps(EXAMPLE),
        "page": json.dumps(EXAMPLE_PAGE),
    }


class Caller:
    """Pages get the person's login, and everything else their token."""

    def __init__(self, role, tools):
        self.role, self.tools, self.token, self.login = role, tools, "", ""
        self.client = Client(raise_request_exception=False)
        if role:
            user = people.add_user(CLI, role.value, role, email="a@example.com", domains=["hr"])
            self.token = tokens.create_token(user, user, "walk")
            self.login = signed_in(user).cookies["darwin_session"].value

    def answer(self, row):
        """The status, with 401 for being sent to sign in. Whatever it changed is undone."""
        with transaction.atomic():
            status = self._call(row) if row.method == "TOOL" else self._request(row)
            transaction.set_rollback(True)
        return status

    def _call(self, row):
        tool = server._as_owner_of(self.token, self.tools[row.address])
        result = tool(**json.loads(row.body or "{}"))
        if not getattr(result, "is_error", False):
            return 200
        code = json.loads(result.content[0].text)["error"]["code"]
        return {"invalid_token": 401, "forbidden": 403}.get(code, 400)

    def _request(self, row):
        is_api = row.address.startswith(TOKEN_ROUTES)
        self.client.cookies.clear()
        headers = {}
        if self.role and (is_api or row.least == "signed"):
            headers["Authorization"] = f"Bearer {self.token}"
        if self.role and not is_api:
            self.client.cookies["darwin_session"] = self.login
        is_json = row.body.startswith("{")
        kind = "application/json" if is_json else "application/x-www-form-urlencoded"
        reply = self.client.generic(row.method, row.address, row.body, kind, headers=headers)
        sent_to = reply.get("Location", "")
        if sent_to == "/admin/" or sent_to.startswith(
            "/admin/login/"
        ):  # how Django's admin refuses
            return 403 if self.role else 401
        return 401 if sent_to.startswith("/login/?next=") else reply.status_code


def as_expected(row, role, status):
    if row.least == "signed":
        return 400 <= status < 500 and status != 405
    if row.admits(role):
        return status < 500 and status not in (401, 403, 405)
    return status == (403 if role else 401)


def records():
    """An admin's own visits to these are in `test_every_model_has_an_admin_page_that_opens`."""
    for route, is_admin in routes():
        if is_admin:
            address = re.sub(r"\(\?P<app_label>.*\)", "audit", route).removesuffix("$")
            yield Row("admin", "GET", "/" + re.sub(r"<[^>]+>", "1", address))


@pytest.mark.slow
def test_each_role_gets_exactly_as_far_as_the_table_says(ids, tools, monkeypatch, settings):
    settings.STORY_LEARNING_ENABLED = True
    monkeypatch.setattr(connections, "close_all", lambda: None)  # a tool would end the transaction
    for part in Part:
        heartbeats.beat(part)  # or /healthz/all would fail
    monkeypatch.setattr(heartbeats, "DEAD_AFTER", timedelta(days=1))
    callers = [Caller(role, tools) for role in (None, *Role)]
    visits = [
        (row, caller)
        for listed in read_table()
        for row in (records() if listed.address == RECORDS else [listed.filled(ids)])
        for caller in callers
        if not (listed.address == RECORDS and listed.admits(caller.role))
    ]

    wrong = [
        f"{row.method} {row.address} is for {row.least}, but {caller.role or 'nobody'} got {status}"
        for row, caller in visits
        if not as_expected(row, caller.role, status := caller.answer(row))
    ]

    assert not wrong, "\n".join(wrong)
