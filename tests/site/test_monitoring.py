import os
import socket
import subprocess
import sys
import time
from datetime import timedelta

import pytest
from django.db.models import F
from django.test import Client
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from darwin_site.access import services
from darwin_site.audit import tasks
from darwin_site.core.status import disk
from darwin_site.gateway.models import ModelCall, ModelProfile
from darwin_site.jobs import heartbeats, workers
from darwin_site.jobs.models import Heartbeat, Job, ProcessKind
from darwin_site.jobs.status import health_checks
from darwin_site.monitoring import middleware
from darwin_site.monitoring.models import RequestCount
from tests.support.site import signed_in

TOKEN = "for-prometheus-alone"


@pytest.fixture
def running(db):
    for part in ProcessKind:
        heartbeats.beat(part)


@pytest.fixture
def scrape(db, settings):
    settings.DARWIN_METRICS_TOKEN = TOKEN

    def samples():
        text = Client().get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).text
        return {
            (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
        }

    return samples


def statuses():
    return {finding.part: finding.status for finding in health_checks()}


def test_an_installation_that_is_switched_off_is_not_broken(client, db):
    assert [statuses()[part.label] for part in ProcessKind] == ["missing"] * 3
    assert client.get("/healthz/all").status_code == 503


@pytest.mark.parametrize("part", ProcessKind)
def test_a_dead_process_is_noticed_everywhere_but_at_healthz(client, running, scrape, part):
    assert client.get("/healthz/all").status_code == 200

    Heartbeat.objects.filter(part=part).update(seen_at=F("seen_at") - timedelta(seconds=46))

    reply = client.get("/healthz/all")
    assert reply.status_code == 503
    assert [name for name, works in reply.json()["parts"].items() if not works] == [
        part.name.lower()
    ]
    assert [name for name, status in statuses().items() if status == "broken"] == [part.label]
    assert scrape()["darwin_processes", part.value] == 0
    assert client.get("/healthz").status_code == 200


def test_an_admins_home_page_tells_of_a_dead_worker(admin, viewer, running):
    long_ago = timezone.now() - timedelta(hours=1)
    Heartbeat.objects.filter(part=ProcessKind.LONG_WORKER).update(seen_at=long_ago)

    silent = "fallen silent"
    assert f"The long worker has {silent}" in signed_in(admin).get("/").text
    assert silent not in signed_in(viewer).get("/").text


def test_a_replaced_worker_is_no_failure_but_a_forgotten_one_is(admin, running):
    long_ago = timezone.now() - timedelta(hours=1)
    Heartbeat.objects.create(part=ProcessKind.SHORT_WORKER, process="1@old", seen_at=long_ago)
    Heartbeat.objects.filter(part=ProcessKind.LONG_WORKER).delete()

    page = signed_in(admin).get("/admin/health/")

    assert page.context["broken"] == ["Long worker"]
    assert "<code>darwin worker --queue long</code>" in page.text


@pytest.mark.stack
def test_a_clean_stop_takes_this_hosts_dead_with_it_and_nobody_else(running):
    with subprocess.Popen(["true"]) as ended:
        host = socket.gethostname()
    kept = {f"{os.getppid()}@{host}", f"{ended.pid}@another-host"}
    for process in (*kept, f"{ended.pid}@{host}"):
        Heartbeat.objects.create(
            part=ProcessKind.LONG_WORKER, process=process, seen_at=timezone.now()
        )

    heartbeats.withdraw()

    assert set(Heartbeat.objects.values_list("process", flat=True)) == kept


def test_a_scheduler_is_reported_only_while_its_loop_turns(monkeypatch):
    def reported(seconds_ago):
        monkeypatch.setattr(workers.Scheduler, "turned", time.monotonic() - seconds_ago)
        return workers.Scheduler.working()

    assert (reported(0), reported(60)) == ([ProcessKind.SCHEDULER], [])


@pytest.mark.slow
def test_a_redis_that_hangs_is_given_up_on(installation):
    ask = "from darwin_site.jobs.status import broker; print(broker().status)"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        installation.env["REDIS_URL"] = f"redis://127.0.0.1:{silent.getsockname()[1]}/0"

        assert installation.run("shell", "-v", "0", "-c", ask).stdout.strip() == "broken"


def test_a_disk_that_is_filling_warns_before_it_fails(client, running, monkeypatch):
    def with_free(megabytes):
        monkeypatch.setattr("darwin_site.core.status.free_bytes", lambda: megabytes * 10**6)
        return disk().status, client.get("/healthz/all").status_code

    assert [with_free(500), with_free(10)] == [("missing", 200), ("broken", 503)]


def test_metrics_need_their_own_token_or_an_admins(client, admin, reviewer, settings):
    def status(secret, path="/metrics"):
        return client.get(path, headers={"Authorization": f"Bearer {secret}"}).status_code

    assert status("") == status(TOKEN) == status("é") == 401
    assert status(services.create_token(reviewer, reviewer, "script")) == 403
    assert status(services.create_token(admin, admin, "script")) == 200
    settings.DARWIN_METRICS_TOKEN = TOKEN
    assert (status(TOKEN), status(TOKEN, "/api/me")) == (200, 401)


def test_probes_alone_answer_under_any_host_name(client, running, settings):
    settings.DARWIN_METRICS_TOKEN = TOKEN
    headers = {"Host": "10.0.0.7:8000", "Authorization": f"Bearer {TOKEN}"}
    paths = ("/healthz", "/healthz/all", "/metrics", "/login/")

    assert [client.get(path, headers=headers).status_code for path in paths] == [200, 200, 200, 400]


@pytest.mark.stack
def test_metrics_are_read_from_rows(admin, scrape):
    tasks.start_verification(admin)
    Job.objects.update(run_after=timezone.now() - timedelta(hours=1))
    name = 'The "best"\\ one'
    made = {"profile": ModelProfile.objects.create(name=name), "request_bytes": 1}
    ModelCall.objects.create(**made, outcome="ok", input_tokens=7, cost="0.5")
    ModelCall.objects.create(**made, outcome="timeout")

    found = scrape()

    assert found["darwin_jobs_active", "audit.verify", "queued"] == 1
    assert found["darwin_queue_wait_seconds", "long"] >= 3_600
    assert found["darwin_queue_wait_seconds", "short"] == 0
    assert found["darwin_model_calls_total", "timeout", name] == 1
    assert found["darwin_model_tokens_total", "input", name] == 7
    assert found["darwin_model_cost_dollars_total", name] == 0.5
    assert found["darwin_people", "admin"] == found["darwin_audit_entries_total",] == 1


@pytest.mark.stack
def test_the_requests_of_every_process_add_up(client, scrape):
    middleware.save_counts()
    RequestCount.objects.all().delete()
    RequestCount.objects.create(area="api", status="4xx", within_ms=0, count=5, seconds=200)

    for _ in range(2):
        client.get("/api/me")
        middleware.save_counts()

    found = scrape()
    assert found["darwin_request_seconds_count", "api", "4xx"] == 7
    assert found["darwin_request_seconds_bucket", "api", "30.0", "4xx"] == 2


WORKER_THEN_WEB = """
import sys, django
django.setup()
from darwin_site.jobs import engine, workers
workers._set_up()
known = set(engine.policies)
import darwin_site.urls, mutations.lifecycle, mutations.panels
from django.core.management import get_commands, load_command_class
for name, package in get_commands().items():
    if not package.startswith("django"):
        load_command_class(package, name)
heavy = {
    "authlib", "bs4", "duckdb", "huggingface_hub", "lxml", "mammoth", "mcp", "numpy", "onnx",
    "onnxruntime", "openpyxl", "playwright", "prometheus_client", "pyarrow", "pypdfium2", "scipy",
    "sklearn", "tokenizers",
}
print(*sorted(set(engine.policies) - known), *sorted(heavy & set(sys.modules)))
"""


@pytest.mark.slow
def test_a_worker_knows_every_job_and_no_idle_process_loads_a_heavy_library(installation):
    environment = installation.env | {"DJANGO_SETTINGS_MODULE": "darwin_site.settings"}

    done = subprocess.run(
        [sys.executable, "-c", WORKER_THEN_WEB], env=environment, capture_output=True, text=True
    )

    assert (done.stdout.split(), done.stderr) == ([], "")
