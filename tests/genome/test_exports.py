import json
import re
from datetime import timedelta

from django.urls import reverse
from django.utils import timezone
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from darwin_site.access.actors import System
from darwin_site.lib.hashing import digest
from darwin_site.lib.markdown import fenced, text
from mutations.delivery.states import State
from mutations.observations.retention.services import expiry
from tests.support.events import stored_events
from tests.support.site import signed_in

MARKDOWN = MarkdownIt().enable(["table", "strikethrough"])
MARKUP = st.text("a1 \n\t\\`*_[]()<>&;|~#!-+=.:/")
HOSTILE = "![x](//elsewhere/x.png) <script> | **bold**"


def download(client, extension, execution=None):
    name, ids = ("entry", [execution.public_id]) if execution else ("record", [])
    response = client.get(reverse(f"genome:export_{name}", args=["shop", *ids, extension]))
    assert response["Content-Disposition"].endswith(f'.{extension}"')
    return response.getvalue().decode()


def test_an_entry_exports_its_whole_story_with_an_outcome_that_gives_its_hash(shop, viewer):
    execution = shop.measured_change(HOSTILE)
    patch, checks = "+```\n+# heading\n", [{"command": "npm test", "passed": True}]
    execution.rounds.create(number=1, implementer="patch", patch=patch, checks=checks)
    outcome, client = execution.outcomes.get(), signed_in(viewer)

    [entry] = json.loads(download(client, "json", execution))["entries"]
    html = MARKDOWN.render(download(client, "md", execution))

    assert (entry["title"], entry["fate"], entry["patch"]) == (HOSTILE, "retained", patch)
    assert entry["outcome"]["hash"] == digest(entry["outcome"]["document"]) == outcome.hash
    assert entry["commits"]["merged"] == entry["deployment"]["commit"] == execution.merged_sha
    assert client.get(entry["evidence"]["url"]).status_code == 200
    assert "<h2>![x](//elsewhere/x.png) &lt;script&gt; | **bold**</h2>" in html
    assert f'<code class="language-diff">{patch}</code>' in html
    assert f">{outcome.contents.fitness.numbers.score.interval}</td>" in html
    assert html.count("<table>") == 5
    assert "Passed: npm test" in html


def test_the_record_has_every_change_and_no_number_that_a_rollback_cleared(shop, viewer, guest):
    client = signed_in(viewer)
    assert json.loads(download(client, "json"))["entries"] == []
    undone = shop.measured_change("Undone")
    shop.roll_back(undone)
    shop.change("Turned down", state=State.REJECTED)

    as_json, as_markdown = download(client, "json"), download(client, "md")

    rejected, rolled_back = json.loads(as_json)["entries"]
    assert (rejected["fate"], rejected["outcome"]) == ("rejected", None)
    assert [(m["status"], m["delta"]) for m in rolled_back["measurements"]] == [
        ("rolled_back", None)
    ]
    assert rolled_back["rollback"]["commits"]["merged"] == shop.clone.head
    assert re.findall("^## (.*)", as_markdown, re.MULTILINE) == ["Turned down", "Undone"]
    assert "inconclusive" not in (as_json + as_markdown).lower()
    assert signed_in(guest).get("/t/shop/genome/export.json").status_code == 403


def test_an_entry_and_its_exports_are_the_same_after_retention_removes_the_events(shop, viewer):
    execution, client = shop.measured_change(), signed_in(viewer)
    url = reverse("genome:entry", args=["shop", execution.public_id])

    def everything():
        pages = (client.get(each).text for each in (url, "/t/shop/genome/"))
        return [
            *(re.sub(r'name="csrfmiddlewaretoken" value="\w+"', "", page) for page in pages),
            *(download(client, kind, of) for kind in ("md", "json") for of in (execution, None)),
        ]

    before = everything()
    expiry.set_retention(System.DARWIN, shop.target, 1)
    expiry.sweep(shop.target, now=timezone.now() + timedelta(days=2))

    assert not stored_events()
    assert everything() == before
    assert "What became of the frictions" in before[0]
    for link in set(
        re.findall(r'href="(/t/shop/(?:observations/packs|mutations)/[^"]+)"', before[0])
    ):
        assert client.get(link).status_code == 200


@given(MARKUP.filter(str.strip))
@example("1. a")
@example("1)")
def test_any_text_stays_one_line_of_plain_text(words):
    for place in ("{}", "- {}", "## {}", "| {} |\n|---|"):
        [line] = [t for t in MARKDOWN.parse(place.format(text(words))) if t.type == "inline"]
        assert [(t.type, t.content) for t in line.children] == [("text", " ".join(words.split()))]


@given(MARKUP)
def test_any_patch_stays_inside_its_fence(patch):
    [block] = MARKDOWN.parse(fenced(patch, "diff"))
    assert block.content == patch.removesuffix("\n") + "\n"
