"""Finding what people, programs and the scheduler call, and timing it."""

import inspect
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter, deque
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urldefrag, urljoin, urlsplit

import lxml.html
from django.conf import settings
from django.contrib.admindocs.views import extract_views_from_urlpatterns, simplify_regex
from django.core.management import get_commands, load_command_class
from django.db import connection
from django.db.backends.signals import connection_created
from django.test import Client
from django.urls import Resolver404, get_resolver, resolve
from django.utils import timezone

from benchmarks.servers import DARWIN
from benchmarks.timing.costs import GROUPS, Meter
from benchmarks.timing.installation import ADMIN, FLAG, HOST, SLUG, TASK, send, week_of_events
from darwin_site.access.services import create_token, find_user
from darwin_site.celery import app
from darwin_site.core.management.base import DarwinCommand
from darwin_site.jobs import engine
from darwin_site.jobs.models import Job
from darwin_site.mcp.server import all_tools
from darwin_site.mcp.tools import ToolEffect
from mutations.targets.services import find_target

REQUESTS, SCHEDULED, COMMANDS = GROUPS
MOST_OF_A_KIND = 2
PARAMETER = re.compile(r"<(?:\w+:)?(\w+)>")
QUESTION = "How is the project key chosen?"
SAME_AS = {"target": "slug", "portfolio_id": "analysis_id", "brief_id": "analysis_id"}


def time_everything(meter: Meter) -> None:
    def watch(connection: Any, **_: Any) -> None:  # MCP's tools have threads of their own
        connection.execute_wrappers = [meter.count]

    watch(connection)
    connection_created.connect(watch)
    app.loader.import_default_modules()
    for group, time_it in {
        REQUESTS: _requests,
        SCHEDULED: _scheduled_work,
        COMMANDS: _commands,
    }.items():
        if group in meter.groups:
            time_it(meter)


def _requests(meter: Meter) -> None:
    caller = Caller(meter)
    caller.follow_links(["/", "/search/?find=project"])
    caller.visit_the_rest()
    caller.post_as_programs_do()


class Caller:
    """An admin, with a session for pages and a token for the rest."""

    def __init__(self, meter: Meter) -> None:
        admin = find_user(ADMIN)
        token = create_token(admin, admin, "Timing")
        headers = {"Host": HOST, "Authorization": f"Bearer {token}"}
        self.meter, self.client = meter, Client(headers=headers, raise_request_exception=False)
        self.client.force_login(admin, "django.contrib.auth.backends.ModelBackend")
        self.visited: set[object] = set()
        self.values: dict[str, Any] = {"slug": SLUG, "task": TASK, "query": QUESTION}
        """For parameters, from the addresses that were met."""
        bare = partial(self._get, "/account/password/")
        meter.time(REQUESTS, "A bare page (the password form)", bare, times=10)

    def follow_links(self, paths: list[str]) -> None:
        queue, known, taken = deque(paths), set(paths), Counter[str]()
        while queue:
            reply = self._visit(path := queue.popleft())
            for link in _links_in(reply):
                found = urldefrag(urljoin(path, link)).url
                is_ours = found.startswith("/") and not found.startswith("/t/shop-")
                kind = is_ours and found not in known and _kind_of(found)
                if kind and taken[kind] < MOST_OF_A_KIND:
                    known.add(found)
                    taken[kind] += 1
                    queue.append(found)

    def visit_the_rest(self) -> None:
        unreached = set()
        for view, pattern, *_ in extract_views_from_urlpatterns(get_resolver().url_patterns):
            address = simplify_regex(pattern)
            if view in self.visited or hasattr(view, "model_admin"):
                continue
            if (values := self._values_for(PARAMETER.findall(address))) is None:
                unreached.add(address)
            else:
                path = PARAMETER.sub(r"{\1}", address).format(**values)
                self._visit(path + f"?task={TASK}" * path.endswith("/funnel"))
        print("Not timed, for want of a row:", *sorted(unreached), file=sys.stderr)

    def post_as_programs_do(self) -> None:
        key = {"Authorization": f"Bearer {find_target(SLUG).ingest_key}"}
        person = {"context": {"targetingKey": "somebody"}}
        for path in ("/ofrep/v1/evaluate/flags", f"/ofrep/v1/evaluate/flags/{FLAG}"):
            self._post(f"POST {path}", path, person, key)
        self._post("POST /v1/ask", "/v1/ask", {"input": QUESTION}, {})
        accepts = {"Accept": "application/json, text/event-stream"}
        for tool in all_tools():
            _user, *parameters = inspect.signature(tool.function).parameters.values()
            values = self._values_for([p.name for p in parameters if p.default is p.empty])
            if tool.effect is ToolEffect.READS and values is not None:
                call = {"method": "tools/call", "params": {"name": tool.name, "arguments": values}}
                self._post(f"MCP {tool.name}", "/mcp", {"jsonrpc": "2.0", "id": 1, **call}, accepts)

    def _values_for(self, names: list[str]) -> dict[str, Any] | None:
        values = {name: self.values.get(SAME_AS.get(name, name)) for name in names}
        return values if all(values.values()) else None

    def _visit(self, path: str) -> Any:
        kind, get = _kind_of(path), partial(self._get, path)
        if not kind:
            return None
        match = resolve(urlsplit(path).path)
        self.visited.add(match.func)
        self.values = match.kwargs | self.values
        is_wanted = self.meter.wants(kind)
        earlier = self.meter.costs.copy()
        reply = self.meter.time(REQUESTS, kind, get) if is_wanted else get()
        if reply.status_code != 200:
            self.meter.costs = earlier
        if reply.status_code == 500:
            print(f"{path} answered {reply.status_code}", file=sys.stderr)
        return reply

    def _get(self, path: str) -> Any:
        reply = self.client.get(path)
        if reply.streaming:
            reply.getvalue()
        return reply

    def _post(self, name: str, path: str, body: Any, headers: dict[str, str]) -> None:
        if self.meter.wants(name):
            post = partial(self.client.post, path, body, "application/json", headers=headers)
            reply = self.meter.time(REQUESTS, name, post)
            if reply.status_code != 200 or reply.json().get("result", {}).get("isError"):
                print(f"{name} was refused: {reply.content[:200]!r}", file=sys.stderr)
                del self.meter.costs[REQUESTS, name]


def _kind_of(path: str) -> str:
    """Its pattern, and the first of the parameters that do more than choose some events."""
    parts = urlsplit(path)
    try:
        match = resolve(parts.path)
    except Resolver404:
        return ""
    names = sorted(parse_qs(parts.query).keys() - {"class", "version", "since", "until", "next"})
    if match.app_name == "admin":  # Only a table's list grows with it.
        is_list = str(match.url_name).endswith(("changelist", "index")) and not parts.query
        return parts.path * is_list
    return "?".join(["/" + PARAMETER.sub("*", match.route), *names[:1]])


def _links_in(reply: Any) -> Iterator[str]:
    if reply is None or reply.streaming:
        return
    if "Location" in reply:
        yield reply["Location"]
    elif reply.content.strip() and "html" in reply["Content-Type"]:
        yield from lxml.html.fromstring(reply.content).xpath("//a/@href | //@hx-get")


def _scheduled_work(meter: Meter) -> None:
    """Each turn of the scheduler after a minute's visitors, with the jobs that it starts."""
    target, now = find_target(SLUG), timezone.now()
    events = list(week_of_events(0, 10, now - timedelta(minutes=10), minutes=1))
    version = {"appVersion": target.deployments.current().app_version}
    past = (event for event in events if event["occurredAt"] < now.isoformat())
    receive = partial(send, target, [event | version for event in past])
    meter.time(SCHEDULED, "Receiving ten people's events", receive, times=1)
    for name in sorted(app.conf.beat_schedule):
        if meter.wants(name):
            last = Job.objects.latest("pk").pk
            meter.time(SCHEDULED, name, app.tasks[name].run, times=1)
            for job in Job.objects.active().filter(pk__gt=last).order_by("pk"):
                work = partial(engine.execute, job.public_id)
                meter.time(SCHEDULED, f"{job.name} (a job)", work, times=1)
                job.refresh_from_db()
                if job.error:
                    print(f"{job.name} failed: {job.error}", file=sys.stderr)


def _commands(meter: Meter) -> None:
    """A command that needs a model, a browser or a server is timed as far as its help."""

    def run(*command: str, **variables: str) -> None:
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        if done.returncode:
            print(f"{command[3:]} failed: {done.stderr[-300:]}", file=sys.stderr)

    meter.time(COMMANDS, "A bare Python", partial(run, sys.executable, "-c", ""), times=5)
    with tempfile.TemporaryDirectory() as folder:
        file, backup = Path(folder, "events.jsonl"), f"{folder}/backup.zip"
        events = week_of_events(0, 20, timezone.now() - timedelta(days=8))
        file.write_text("".join(json.dumps(event) + "\n" for event in events))
        lines = {
            "learning status": [],
            "audit verify": [],
            "audit export": [],
            "doctor": [],
            "funnel": [SLUG, TASK],
            "tasks propose": [SLUG],
            "evidence build": [SLUG],
            "fitness compare": [SLUG, "--baseline=1.4", "--evolved=1.7"],
            "experiment compare": [SLUG, f"--by={FLAG}", "--control=false", f"--task={TASK}"],
            "events import": ["shop-0", str(file)],
            "backup": [backup],
            "restore": [backup],
        }
        timed = {name.split()[0] for name in lines}
        for name, package in get_commands().items():
            if name not in timed and isinstance(load_command_class(package, name), DarwinCommand):
                lines[f"{name} --help"] = []
        for name, arguments in lines.items():
            if meter.wants(name):
                home = f"{folder}/restored" if name == "restore" else str(settings.DARWIN_HOME)
                command = partial(run, *DARWIN, *name.split(), *arguments, DARWIN_HOME=home)
                meter.time(COMMANDS, name, command, times=1)
