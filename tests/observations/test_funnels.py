"""Steps, windows and properties, through the command, the API and the pages."""

import csv
import json
import re
from datetime import timedelta

import pytest
from bs4 import BeautifulSoup
from django.core.management import CommandError
from django.utils import timezone

from darwin_site.access.actors import System
from mutations.observations import tasks
from mutations.observations.ingest.properties import keep_properties
from mutations.observations.queries import funnels
from mutations.targets.rules.study import parse_tasks
from mutations.targets.services import set_tasks
from tests.observations.sessions import HOME, START, Visit
from tests.support.site import darwin, signed_in
from tests.support.vault import Api

BUY = {
    "id": "buy",
    "start": {"route": "/cart"},
    "steps": [{"route": "/address"}, {"target": "pay"}],
    "success": {"event": "paid"},
}
WINDOWED = BUY | {"id": "buy-in-a-week", "windowMs": 7 * 86_400_000}


def shopper(name, stage, *, value=None, start=START, version="1.0.0", person=None, **properties):
    """Gets as far as `stage`, where the start is 0 and the success 3."""
    who = {"participantId": f"person-{person or name}"}
    visit = Visit(name, start=start, appVersion=version, **who)
    visit.emit("page_view", **properties).go("/cart")
    if stage > 0:
        visit.go("/address")
    if stage > 1:
        visit.click("pay")
    if stage > 2:
        visit.emit("custom", name="paid", **({"value": value} if value else {}))
    return visit.events


@pytest.fixture
def shop(target, load):
    keep_properties(System.COMMAND_LINE, target, ["plan"])
    set_tasks(System.COMMAND_LINE, target, parse_tasks(json.dumps([BUY, WINDOWED])))
    later = START + timedelta(days=2)
    load(
        [
            *shopper("a", 3, value=10.5, browser="Chrome", plan="team"),
            *shopper("b", 3, value=20, browser="Chrome", plan="free"),
            *shopper("c", 2, browser="Chrome", plan="team"),
            *shopper("d", 1, browser="Safari", plan="team"),
            *shopper("d2", 3, value=5, start=later, person="d", browser="Safari"),
            *shopper("e", 0),
        ]
    )
    return target


def groups(*arguments):
    reply = darwin("funnel", "shop", *arguments, "--json")
    assert list(reply) == ["groups"]
    assert all(list(group) == ["key", "reached", "value"] for group in reply["groups"])
    return [tuple(group.values()) for group in reply["groups"]]


def test_the_command_counts_attempts_or_with_a_window_people(shop):
    assert groups("buy") == [("all", [6, 5, 4, 3], 35.5)]
    assert groups("buy-in-a-week", "--by", "plan") == [
        ("team", [3, 3, 3, 2], 15.5),
        ("(none)", [1, 0, 0, 0], 0),
        ("free", [1, 1, 1, 1], 20),
    ]
    assert groups("buy", "--by=Plan") == groups("buy", "--by=plan")
    both = ("--where", "plan=team", "--where", "browser=Chrome")
    assert groups("buy", *both) == [("all", [2, 2, 2, 1], 10.5)]
    assert groups("buy", "--where=plan=TEAM", "--where=browser=chrome") == groups("buy", *both)
    assert groups("buy", "--where=browser=(none)") == [("all", [1, 0, 0, 0], 0)]
    assert groups("buy", "--where=browser=Lynx") == [("all", [0, 0, 0, 0], 0)]
    assert groups("buy", "--where=browser=Lynx", "--by=plan") == []
    assert groups("buy", "--since=2026-03-03") == [("all", [1, 1, 1, 1], 5)]
    assert groups("buy", "--until=2026-03-03") == [("all", [5, 4, 3, 2], 30.5)]


def test_the_command_covers_all_versions_of_one_class(shop, load):
    load(shopper("f", 1, version="2.0.0"))
    load([event | {"source": "automated"} for event in shopper("robot", 2)])
    assert groups("buy")[0][1] == [7, 6, 4, 3]
    assert groups("buy", "--app-version=2.0.0")[0][1] == [1, 1, 0, 0]
    assert groups("buy", "--source=automated")[0][1] == [1, 1, 1, 0]


def test_the_command_prints_a_table(shop):
    def table(*arguments):
        lines = darwin("funnel", "shop", *arguments).splitlines()
        return [" ".join(line.split()) for line in lines]

    assert table("buy")[2:] == [
        "Step Reached Of start Of previous",
        "/cart 6 100.0%",
        "/address 5 83.3% 83.3%",
        "click pay 4 66.7% 80.0%",
        "paid 3 50.0% 75.0%",
        "",
        "Value of the successes: 35.50",
    ]
    assert table("buy-in-a-week", "--by=browser", "--where=plan=team") == [
        "buy-in-a-week: people, each followed for 7 days, measured, all versions, plan=team",
        "",
        "browser /cart /address click pay paid Completion Value",
        "Chrome 2 2 2 1 50.0% 10.50",
        "Safari 1 1 1 1 100.0% 5.00",
        "all 3 3 3 2 66.7% 15.50",
    ]
    assert table("buy", "--where=browser=Lynx")[2:] == [
        "No attempt matches.",
        "--by browser lists the values of browser.",
    ]


def test_a_pack_of_open_windows_does_not_read_as_if_everybody_succeeded(target, load):
    set_tasks(System.COMMAND_LINE, target, parse_tasks(json.dumps([WINDOWED])))
    yesterday = timezone.now() - timedelta(days=1)
    load([*shopper("a", 3, start=yesterday), *shopper("b", 1, start=yesterday)])
    said = darwin("evidence", "build", "shop")
    assert "1 of 1 succeeded, with 1 more still open. There is no rate yet." in said


def test_values_beyond_the_limit_are_one_group_that_loses_nothing(shop, load):
    many = funnels.MAX_GROUPS + 5
    load([one for n in range(many) for one in shopper(f"n{n}", 0, utm_campaign=f"sale-{n}x")])
    found = groups("buy", "--by=utm_campaign")
    assert (len(found), found[-1]) == (funnels.MAX_GROUPS + 1, ("(other)", [6, 0, 0, 0], 0))
    assert sum(reached[0] for _, reached, _ in found) == many + 6


def test_a_mistake_is_named(shop):
    for arguments, message in [
        (["sell"], "no task 'sell'. The tasks are: buy, buy-in-a-week"),
        ([""], "no task ''"),
        (["buy", "--by=tier"], "keeps no 'tier'.*browser.*plan"),
        (["buy", "--where=tier=gold"], "keeps no 'tier'"),
        (["buy", "--where=plan"], "PROPERTY=VALUE"),
        (["buy", "--where=plan="], "PROPERTY=VALUE"),
        (["buy", "--where=plan=a", "--where=plan=b"], "has one 'plan'"),
        (["buy", "--since=2026-03-04", "--until=2026-03-01"], "before they begin"),
        (["buy", "--since=May"], "such as 2026-01-31"),
        (["buy", "--source=synthetic"], "no synthetic events. Choose from: measured"),
        (["buy", "--app-version=9"], "no measured events of version 9"),
    ]:
        with pytest.raises(CommandError, match=message):
            darwin("funnel", "shop", *arguments)


def test_the_api_gives_the_same_and_says_when_it_must_wait(shop, viewer, monkeypatch):
    api, address = Api(viewer), "/api/targets/shop/funnel"
    with monkeypatch.context() as large:
        large.setattr(tasks, "INLINE_EVENTS", 0)
        waiting = api.get(address, task="buy")
        assert (waiting.status_code, waiting.json()["error"]["code"]) == (409, "summarising")
        expected = groups("buy", "--by=browser", "--where=plan=team", "--where=visitor=new")
    reply = api.get(address, task="buy", by="browser", where=["plan=team", "visitor=new"]).json()
    assert [tuple(group.values()) for group in reply["groups"]] == expected
    assert expected == [("Chrome", [2, 2, 2, 1], 10.5), ("Safari", [1, 1, 0, 0], 0)]
    for query, status in [({"task": "\0"}, 404), ({"task": "buy", "app_version": "\0"}, 404)]:
        assert api.get(address, **query).status_code == status
    assert api.get(address, task="buy", by="tier").json()["error"]["code"] == "unknown_property"


def soup(page):
    return BeautifulSoup(page, "lxml")


def words(element):
    return " ".join(element.text.split())


def rows_of(table):
    return [[words(cell) for cell in row.select("th, td:not(.wide)")] for row in table.select("tr")]


def assert_counts_lead_to_their_lists(read, part):
    links = [link for link in part.select("a.figure[href]") if words(link)[0].isdigit()]
    assert links
    for link in links:
        assert re.search(rf">{words(link).split()[0]} (attempt|session)", read(link["href"])), link


def test_a_tasks_page_shows_its_steps_its_value_and_who_finished_later(shop, read):
    page = soup(read("tasks/buy/"))
    assert list(map(words, page.select(".stages li"))) == [
        "/cart 1 got no further · 6 100%",
        "/address 1 got no further · 5 83%",
        "Click on pay 1 got no further · 4 67%",
        "paid 3 50%",
    ]
    assert_counts_lead_to_their_lists(read, page.select_one(".stages"))
    assert "Value 35.50" in words(page)
    later = page.find("a", string="1 finished in a later visit")["href"]
    assert "buy: finished later" in read(later)
    assert "Got no further than /address" in read("journeys/?task=buy&furthest=1")
    assert "each followed for 7 days" in read("tasks/buy-in-a-week/")
    [buy, in_a_week] = csv.DictReader(read("tasks.csv").splitlines())
    assert (buy["finished_later"], buy["value"], in_a_week["finished_later"]) == ("1", "35.5", "0")


def test_a_breakdown_divides_the_trend_the_funnel_and_the_paths(shop, read):
    page = soup(read("tasks/buy/?by=browser"))
    trend, funnel = page.select(".breakdown")
    assert rows_of(trend)[1:] == [
        ["Chrome", "3", "2", "67%"],
        ["Safari", "2", "1", "50%"],
        ["(none)", "1", "0", "0%"],
    ]
    assert [bar.text for bar in trend.select("tr")[2].select("title")] == [
        "2 Mar 2026: 0 of 1",
        "4 Mar 2026: 1 of 1",
    ]
    assert rows_of(funnel)[2] == ["Safari", "2", "100% · 2", "50% · 1", "100% · 1", "5"]
    assert list(map(words, page.select(".among span"))) == [
        *("Chrome 3 (100%)", "Safari 2 (100%)", "(none) 1 (100%)")
    ]
    for part in (trend, funnel, page.select_one(".paths")):
        assert_counts_lead_to_their_lists(read, part)
    exported = csv.DictReader(read(page.find("a", string="Export CSV")["href"]).splitlines())
    safari = [(row["match"], row["reached"]) for row in exported if row["key"] == "Safari"]
    assert safari == [("/cart", "2"), ("/address", "2"), ("click pay", "1"), ("paid", "1")]


def test_sessions_and_a_friction_break_down_too_and_the_rest_are_one_row(shop, load, read):
    for n in range(12):
        visit = Visit(f"n{n}").emit("page_view", utm_campaign=f"sale-{n}x").go("/cart")
        load((visit.signal("dead_click", "coupon") if n % 2 else visit).events)
    signals = csv.DictReader(read("signals.csv").splitlines())
    dead = next(row["id"] for row in signals if (row["rule"], row["task"]) == ("dead_click", "buy"))
    for page in ("", f"frictions/{dead}/"):
        table = soup(read(f"{page}?by=utm_campaign")).select_one(".breakdown")
        counts = [[int(count) for count in row[1:3]] for row in rows_of(table)[1:]]
        assert (len(counts), *map(sum, zip(*counts, strict=True))) == (9, 18, 6)
        assert_counts_lead_to_their_lists(read, table)
        more = soup(read(page + table.find("a", string="Show more")["href"]))
        assert len(rows_of(more.select_one(".breakdown"))) == 1 + 13


def test_the_filter_menu_counts_values_and_a_filter_follows_every_link(shop, read):
    page = soup(read("tasks/buy/?p.plan=team"))
    fetched = soup(read(page.select_one(".properties")["hx-get"]))
    without_script = soup(read("tasks/buy/" + page.select_one(".properties a")["href"]))
    for menu in (fetched, without_script.select_one(".properties")):
        offered = {words(link): link["href"] for link in menu.select("details > a")}
        assert offered["Safari 2 attempts"] == "?p.plan=team&p.browser=Safari"
        assert "Plan" not in words(menu)

    page = soup(read("tasks/buy/" + offered["Safari 2 attempts"]))
    onward = page.select(f'main a[href^="{HOME}"]:not(.help a)')
    assert all("p.browser=Safari" in a["href"] and "p.plan=team" in a["href"] for a in onward)
    assert {words(chip): chip["href"] for chip in page.select(".chip")} == {
        "Browser Safari": "?p.plan=team",
        "Plan team": "?p.browser=Safari",
    }
    assert page.find("a", string="Clear")["href"] == "?"
    assert "No session matches" in read("?p.plan=gold")


def test_events_without_properties_say_how_to_get_them(load, read, viewer):
    load(Visit().events)
    assert "name no browser or campaign" in read("filters/")
    assert "name no browser" in words(soup(read("?by=browser")).select_one(".breakdown"))
    refused = signed_in(viewer).get(HOME + "?by=plan")
    assert (refused.status_code, "list it under Setup" in refused.text) == (400, True)
