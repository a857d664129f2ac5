"""How much memory `darwin serve` holds when idle, against one bare Django process.

    uv run python -m benchmarks.memory [--idle 75]

It starts on a fresh home and is measured twice: untouched, and after an admin has opened the
workspaces and each queue has run a job. RSS counts a shared library once in every process, so its
sum is an upper bound. PSS shares them out; only Linux reports it.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time

import httpx
import psutil

from tests.support.programs import free_port

LIMIT_MB = 400
BARE = """
import sys, django
from django.conf import settings
apps = ["admin", "auth", "contenttypes", "sessions", "messages"]
settings.configure(INSTALLED_APPS=[f"django.contrib.{name}" for name in apps])
from django.core.wsgi import get_wsgi_application
get_wsgi_application()
print(flush=True)
sys.stdin.read()
"""


def bare_django() -> float:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", BARE], **pipes) as process:
        process.stdout.readline()
        return psutil.Process(process.pid).memory_info().rss / 1e6


def report(title: str, supervisor: psutil.Process, baseline: float) -> float:
    print(f"{title:<58}   RSS    PSS")
    rss = pss = 0.0
    for process in [supervisor, *supervisor.children(recursive=True)]:
        held = process.memory_full_info()
        own = held.rss / 1e6, getattr(held, "pss", float("nan")) / 1e6
        rss, pss = rss + own[0], pss + own[1]
        print(f"  {' '.join(process.cmdline()[4:])[:56]:<56}{own[0]:6.0f} {own[1]:6.0f}")
    print(f"  {f'In all, MB ({rss / baseline:.1f} bare Djangos)':<56}{rss:6.0f} {pss:6.0f}\n")
    return rss


def use(url: str, setup_link: str) -> None:
    with httpx.Client(base_url=url, follow_redirects=True, trust_env=False, timeout=60) as browser:

        def post(page: str, action: str, **fields: str) -> None:
            token = re.search(r'csrfmiddlewaretoken" value="(\w+)', browser.get(page).text)[1]
            browser.post(action, data={**fields, "csrfmiddlewaretoken": token}).raise_for_status()

        def links_in(menu: str, page: str) -> list[str]:
            text = browser.get(page).raise_for_status().text
            navs = re.findall(rf'<nav class="{menu}".*?</nav>', text, re.S)
            return re.findall(r'<a[^>]* href="(/[^"]*)"', "".join(navs))

        post(setup_link, setup_link, username="admin", password=os.urandom(12).hex())
        for workspace in links_in("sidebar", "/"):
            for tab in links_in("workspace-tabs", workspace):
                browser.get(tab).raise_for_status()
        post("/admin/audit-log/", "/admin/audit-log/verify/")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--idle", type=int, default=75, help="seconds to wait before each look")
    idle, port, baseline = parser.parse_args().idle, free_port(), bare_django()
    darwin = [sys.executable, "-m", "darwin_site"]
    print(f"One bare Django process: {baseline:.0f} MB\n")
    with tempfile.TemporaryDirectory() as home:
        env = {**os.environ, "DARWIN_HOME": home, "DATABASE_URL": "", "REDIS_URL": ""}
        command = [*darwin, "serve", "--port", str(port)]
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
            try:
                link = next(line.strip() for line in server.stdout if "/setup/" in line)
                time.sleep(idle)
                most = report("Untouched", psutil.Process(server.pid), baseline)
                subprocess.run([*darwin, "target", "add", "Shop"], env=env, capture_output=True)
                use(f"http://127.0.0.1:{port}", link)
                time.sleep(idle)
                most = max(most, report("After use", psutil.Process(server.pid), baseline))
            finally:
                server.terminate()
    if most >= LIMIT_MB:
        sys.exit(f"Over the limit of {LIMIT_MB} MB.")


if __name__ == "__main__":
    main()
