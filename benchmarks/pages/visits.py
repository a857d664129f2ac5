"""Following links, and checking each page that shows something new."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urldefrag, urljoin, urlsplit

import httpx
from bs4 import BeautifulSoup
from django.urls import Resolver404, resolve
from playwright.sync_api import Page, sync_playwright

from harness.skills.portable.chromium import find_chromium, launch

MOST_OF_A_KIND = 8
LOOKS = [(scheme, *size) for scheme in ("light", "dark") for size in ((1280, 860), (390, 800))]
STATE_MARKS = "main :is(.blank, .notice.bad, .page-head .badge, .item .badge, .table, svg[role])"
AXE = """async () => (await axe.run({resultTypes: ["violations"]})).violations
  .filter((found) => ["serious", "critical"].includes(found.impact))
  .map((found) => `${found.id} at ${found.nodes[0].target} (${found.nodes.length})`)"""
NEXT_FRAME = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
SIDEWAYS = "document.documentElement.scrollWidth > innerWidth"


def view_of(url: str) -> str:
    try:
        name = resolve(urlsplit(url).path).view_name
    except Resolver404:
        return "not-found"
    # Django draws these from one template for every model.
    return f"admin:{name.rpartition('_')[2]}" if name.startswith("admin:") else name


class Visitor:
    def __init__(self, axe: str, shots: Path | None) -> None:
        self.axe, self.shots = axe, shots
        self.seen: set[tuple[str, tuple[object, ...]]] = set()
        self.faults: list[str] = []

    def visit(self, site: str, paths: Iterable[str], cookies: dict[str, str]) -> None:
        urls = list(self._crawl(site, paths, cookies))
        with ThreadPoolExecutor(1) as thread:  # Django refuses queries beside Playwright
            thread.submit(self._check_all, site, urls, cookies).result()

    def _crawl(self, site: str, paths: Iterable[str], cookies: dict[str, str]) -> Iterator[str]:
        queue = deque(site + path for path in paths)
        known, taken = set(queue), Counter[str]()
        with httpx.Client(cookies=cookies, timeout=120) as client:
            while queue:
                reply = client.get(queue.popleft())
                url = str(reply.url)
                if reply.is_server_error:
                    self._fault(url, f"status {reply.status_code}")
                if reply.next_request and str(reply.next_request.url).startswith(f"{site}/"):
                    queue.appendleft(str(reply.next_request.url))
                if "<body" not in reply.text or "html" not in reply.headers["Content-Type"]:
                    continue
                page = BeautifulSoup(reply.text, "lxml")
                marks = {
                    " ".join(mark.get("class", [mark.name])) for mark in page.select(STATE_MARKS)
                }
                state = (view_of(url), (reply.status_code, *sorted(marks)))
                if state not in self.seen:
                    self.seen.add(state)
                    yield url
                for link in page.select("a[href]"):
                    found = urldefrag(urljoin(url, link["href"])).url
                    is_new = found.startswith(f"{site}/") and found not in known
                    if is_new and taken[view_of(found)] < MOST_OF_A_KIND:
                        known.add(found)
                        taken[view_of(found)] += 1
                        queue.append(found)

    def _check_all(self, site: str, urls: list[str], cookies: dict[str, str]) -> None:
        with sync_playwright() as playwright:
            context = launch(playwright, find_chromium()).new_context()
            context.add_cookies([{"name": k, "value": v, "url": site} for k, v in cookies.items()])
            page = context.new_page()
            page.set_default_timeout(120_000)
            page.on("pageerror", lambda error: self._fault(page.url, error.message))
            for number, url in enumerate(urls, len(self.seen) - len(urls)):
                page.goto(url)
                self._check(page, f"{number:03}-{view_of(url).replace(':', '-')}")

    def _check(self, page: Page, name: str) -> None:
        page.evaluate(self.axe)
        for scheme, width, height in LOOKS:
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": height})
            page.evaluate(NEXT_FRAME)
            for finding in page.evaluate(AXE) + ["scrolls sideways"] * page.evaluate(SIDEWAYS):
                self._fault(page.url, f"{scheme} at {width}: {finding}")
            if self.shots:
                page.screenshot(path=self.shots / f"{name}-{scheme}-{width}.jpg", full_page=True)

    def _fault(self, url: str, what: str) -> None:
        self.faults.append(f"{view_of(url)} {urlsplit(url).path}: {what}")
        print(self.faults[-1], flush=True)
