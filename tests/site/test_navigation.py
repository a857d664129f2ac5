import re

import pytest
from django.urls import reverse

from darwin_site import navigation
from darwin_site.access.actors import System
from mutations.targets.services import add_target
from tests.support.site import signed_in

pytestmark = pytest.mark.django_db


def menu(page, name="Main"):
    found = re.search(rf'<nav class="\S+" aria-label="{name}">(.*?)</nav>', page, re.DOTALL)
    return found[1] if found else ""


def marked(page, name="Main"):
    return re.findall(r'aria-current="page">(?:<svg.*?</svg>)?([^<]+)', menu(page, name))


def test_every_page_of_the_menu_opens_and_marks_its_entry_and_its_tab(admin, target):
    client = signed_in(admin)
    for workspace in [navigation.HOME, *navigation.TARGET, *navigation.SYSTEMS, navigation.ADMIN]:
        slug = [target.slug] if workspace in navigation.TARGET else []
        for page in [*workspace.tabs, *workspace.beneath]:
            text = client.get(reverse(page.url_name, args=slug), follow=True).text
            assert marked(text) == [workspace.label], page
            if len(workspace.tabs) > 1 and page in workspace.tabs:
                assert marked(text, workspace.label) == [page.label]


def test_a_page_beneath_a_tab_marks_that_tab(admin, settings):
    settings.STORY_LEARNING_ENABLED = True
    client = signed_in(admin)
    assert marked(client.get(reverse("learning:new_task")).text, "Learning") == ["Workloads"]
    assert marked(client.get(reverse("learning:new_journey")).text, "Learning") == ["Stories"]
    assert marked(client.get(reverse("access:account")).text) == []


def test_the_sidebar_stays_short_and_offers_only_what_a_person_may_open(admin, viewer, target):
    def entries(user):
        sidebar = re.sub(
            r"<details.*?</details>", "", menu(signed_in(user).get("/").text), flags=re.S
        )
        return re.findall(r"</svg>([^<]+)</a>", sidebar)

    assert entries(admin)[:2] == ["Home", "Observations"]
    assert entries(admin)[-5:] == ["Intake", "Harness", "Learning", "Vault", "Admin"]
    assert len(entries(admin)) <= 13
    assert entries(viewer) == [*entries(admin)[:-1], "Jobs"]
    tabs = menu(signed_in(viewer).get(reverse("answers:ask")).text, "Vault")
    assert re.findall(r">([^<]+)</a>", tabs) == ["Ask", "Documents"]


@pytest.mark.parametrize("listed", [12, 2])
def test_the_target_in_view_stays_in_other_systems(viewer, monkeypatch, listed):
    monkeypatch.setattr(navigation, "MAX_TARGETS_LISTED", listed)
    first, _, last = (add_target(System.COMMAND_LINE, name) for name in ("ant", "bee", "cat"))
    client = signed_in(viewer)

    def in_view():
        return re.search(r"/t/(\w+)/genome/", menu(client.get(reverse("harness:runs")).text))[1]

    assert in_view() == "ant"
    switches = menu(client.get(reverse("delivery:list", args=["cat"])).text)
    assert f'<a href="{reverse("delivery:list", args=["ant"])}">ant</a>' in switches
    client.get(reverse("delivery:list", args=["bee"]), headers={"HX-Request": "true"})
    assert in_view() == "cat"
    last.delete()
    assert in_view() == first.slug
