"""Failures, waits and forms: which rule names each, and what its details say."""

import random
from collections import Counter

import pytest

from mutations.api.queries import get_pack
from mutations.observations.rules.catalogue import RULES, behaviour
from mutations.observations.rules.detectors import findings
from mutations.observations.rules.findings import REPORTS, Finding, known
from mutations.observations.rules.proposals import PersonHistory
from mutations.observations.rules.routes import Folding
from mutations.targets.rules.study import StudyTask
from tests.observations.sessions import Visit
from tests.support.evidence import READER, evidence_from, figures_of
from tests.support.site import darwin

BUY = StudyTask(id="buy", start={"route": "/cart"}, success={"route": "/thanks"})


class Tracked(Visit):
    """Steps as the tracker reports them."""

    def press(self, control):
        return self.emit("element_clicked", control, interactive=True, retry=False)

    def edit(self, *fields, form="order"):
        for field in fields:
            self.press(field).emit("form_edited", formId=form, fieldId=field)
        return self

    def send(self, control="pay", form="order"):
        return self.press(control).emit("data_submitted", control, after=1, formId=form)

    def load(self, route, **status):
        self.route = route
        return self.emit("page_view", after=200, **status)

    def leave(self, route):
        """By the address bar, a while later."""
        self.route = route
        return self.emit("page_view", after=6_000)

    def back(self, route):
        return self.emit("browser_navigation", direction="back", fromRoute=self.route).load(route)

    def request(self, line, status, control=None, **more):
        method, path = line.split()
        facts = {"method": method, "path": path, "status": status, **more}
        self.emit("request_failed", control, after=300, **facts)
        if control and status % 500 < 100 and not more.get("thirdParty"):
            self.emit("interaction_signal", control, after=0, signal="error_click", **facts)
        return self

    def throw(self, control=None, file="/static/app.js", line=12):
        return self.emit("script_error", control, errorType="TypeError", file=file, line=line)

    def reject(self, *fields, control="pay", form="order"):
        return self.emit("form_rejected", control, after=300, formId=form, fieldIds=list(fields))

    def wait(self, ms, control=None, awaited="request", **request):
        return self.emit("wait_ended", control, after=1, awaited=awaited, durationMs=ms, **request)


def found(visit):
    events = [READER.read(event).event for event in visit.events]
    return [finding for own in findings(events).values() for finding in own]


def causes(visit):
    return [(one.rule, one.route) for one in found(visit) if one.rule != "error_click"]


def cart(name="one"):
    return Tracked(name, route="/cart")


TROUBLES = [
    ("failed_request", lambda v: v.send().request("POST /api/orders", 500, "pay")),
    ("failed_request", lambda v: v.send().request("POST /api/session", 401, "pay")),
    ("failed_request", lambda v: v.press("more").request("GET /api/items", 404, "more")),
    ("failed_request", lambda v: v.press("more").request("GET /api/a", 404, "more").back("/")),
    ("failed_request", lambda v: v.press("more").request("GET /api/a", 403, "more").leave("/")),
    ("failed_request", lambda v: v.send().request("POST /api/login", 500, "pay")),
    ("failed_request", lambda v: v.press("drop").request("DELETE /api/items/1", 403, "drop")),
    ("failed_request", lambda v: v.request("GET /api/me", 503)),
    ("failed_request", lambda v: v.request("PUT /api/draft", 0, timedOut=True)),
    ("failed_request", lambda v: v.send().request("POST /v1/pay", 502, "pay", thirdParty=True)),
    ("failed_request", lambda v: v.send().request("POST /api/orders", 500, "pay").reject()),
    ("failed_request", lambda v: v.send().request("POST /api/orders", 500, "pay").throw("pay")),
    ("failed_request", lambda v: v.send().wait(9_000, "pay").request("POST /orders", 504, "pay")),
    ("error_page", lambda v: v.send().load("/cart", status=500)),
    ("error_page", lambda v: v.edit("name").send().back("/cart").emit("submit_reversed", "pay")),
    ("form_rejected", lambda v: v.send().request("POST /api/orders", 422, "pay").reject("zip")),
    ("form_rejected", lambda v: v.send().request("POST /api/sign-in", 401, "pay")),
    ("form_rejected", lambda v: v.send().request("POST /api/orders", 422).reject("zip")),
    ("form_rejected", lambda v: v.send().load("/cart", status=400).reject("zip")),
    ("form_rejected", lambda v: v.edit("zip").send().reject("zip").edit("zip").go("/help")),
    ("form_rejected", lambda v: v.emit("data_submitted", formId="order").reject(control=None)),
    ("slow_response", lambda v: v.press("more").wait(3_000, "more").wait(4_000, "more")),
    ("script_error", lambda v: v.press("more").throw("more")),
    ("form_abandoned", lambda v: v.edit("name", "zip").press("link-1abcdef").load("/help")),
    ("form_abandoned", lambda v: v.edit("name").load("/login").send("sign-in", "login")),
    ("form_abandoned", lambda v: v.edit("feedback").go("/plans").go("/pay").succeed()),
]
HEALTHY = [
    lambda v: v.request("GET /api/profile", 401),
    lambda v: v.request("POST /auth/token", 401),
    lambda v: v.request("GET /api/draft", 404),
    lambda v: v.request("GET /api/admin", 403),
    lambda v: v.press("menu").request("GET /api/me", 404, "menu"),
    lambda v: v.press("menu").request("POST /auth/refresh", 401, "menu"),
    lambda v: v.press("profile").request("GET /api/avatar", 404, "profile").go("/profile"),
    lambda v: v.request("POST /collect", 503, thirdParty=True),
    lambda v: v.send().request("POST /collect", 400, "pay", thirdParty=True),
    lambda v: v.press("more").wait(2_499, "more"),
    lambda v: v.load("/admin", status=403).edit("password").send().load("/admin"),
    lambda v: v.edit("name").send().load("/cart"),
    lambda v: v.edit("name").emit("data_submitted").go("/help"),
    lambda v: v.edit("name").press("next-step").go("/pay"),
    lambda v: v.edit("name").press("x").go("/cart/2").edit("zip", form="two").send(form="two"),
    lambda v: v.edit("name").go("/terms").press("agree").go("/faq").go("/cart").send(),
    lambda v: v.edit("coupon").go("/pay").succeed(),
    lambda v: v.go("/form").edit("name").send().request("GET /api/ads", 404).go("/cart"),
]


@pytest.mark.parametrize(("rule", "steps"), TROUBLES)
def test_one_trouble_has_one_cause_on_the_route_where_it_was_met(rule, steps):
    others = [cause for cause in causes(steps(cart())) if cause[0] != "browser_back_dependency"]
    assert others == [(rule, "/cart")]


@pytest.mark.parametrize("steps", HEALTHY)
def test_a_healthy_flow_gives_no_finding(steps):
    assert found(steps(cart())) == []


@pytest.mark.parametrize(
    "fails",
    [
        lambda v: v.request("POST /api/orders", 500, "save"),
        lambda v: v.emit("custom", name="order_submitted").request("POST /orders", 409, "save"),
        lambda v: v.reject("zip", control="save"),
        lambda v: v.emit("submit_reversed", "save"),
    ],
)
def test_a_save_that_failed_does_not_excuse_going_back_unless_another_worked(fails):
    def sent():
        return cart().go("/form").edit("name", "zip").send("save")

    loop = "navigation_loop", "/form"
    assert loop in causes(fails(sent()).go("/cart"))
    assert loop not in causes(fails(sent()).send("save").go("/cart"))
    assert loop not in causes(sent().go("/cart"))


def test_going_back_from_an_error_page_is_no_second_friction():
    visit = cart().press("offers").load("/offers", status=404).back("/cart")
    assert found(visit) == [
        Finding("error_page", "/offers", "", known(status=404, control="offers"))
    ]


@pytest.mark.parametrize(
    ("path", "page", "name"),
    [
        ("/api/orders/17", "/", "/api/orders/:id"),
        ("/api/v2/products/blue-hat/reviews", "/", "/api/v2/products/:slug/reviews"),
        ("/api/stock/blue-hat", "/products/blue-hat", "/api/stock/:slug"),
        ("/api/members/ann-lee/avatar", "/", "/api/members/:name/avatar"),
        ("/api/v1/repos/ann/diary/issues", "/ann/diary", "/api/v1/repos/:name/:slug/issues"),
        ("/ann/diary/star", "/", "/:name/:slug/star"),
        ("/api/teams/ann-and-bo", "/", "/api/teams/:team"),
        ("/products/new", "/", "/products/new"),
        ("/api/documents/ann-lee-cv/share", "/", "/api/documents/:slug/share"),
        ("/api/tasks/reorder", "/", "/api/tasks/reorder"),
        ("/api/users/me/change-password", "/", "/api/users/me/change-password"),
    ],
)
def test_a_request_hides_what_the_route_patterns_hide(path, page, name):
    patterns = "/:name", "/:name/:slug", "/products", "/products/:slug", "/products/new"
    assert Folding(["/teams/:team"], patterns).request(path, page) == name


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("/assets/index-Bx3f_9kQ.js", "/assets/index.js"),
        ("/assets/index-D-aXqzPw.js", "/assets/index.js"),
        ("/static/main.3fa9c1b27d.chunk.js", "/static/main.chunk.js"),
        ("/static/order-form.min.js", "/static/order-form.min.js"),
    ],
)
def test_a_script_error_keeps_its_id_when_the_bundle_is_built_again(file, name):
    [error] = found(cart().throw(file=file))
    assert error.folded(Folding()).control == f"TypeError {name}"


def shop():
    """Everybody's page asks for offers in vain. Orders fail for some, and others wait."""
    visits = []
    for number in range(60):
        visit = cart(str(number)).request("GET /api/offers", 500).edit("zip")
        visit.emit("page_measured", lcpMs=5_000 if number < 20 else 1_000, cls=0.01, inpMs=48)
        if number < 20:
            visit.send().request("POST /api/orders", 500 if number else 0, "pay")
        elif number < 30:
            visit.send().load("/thanks")
            visit.emit(
                "wait_ended", "pay", fields={"route": "/cart"}, **_slow(100 * number + 1_000)
            )
        elif number < 35:
            visit.send().reject("zip").send().reject("zip").send().load("/thanks")
        elif number < 57:
            visit.send().load("/thanks")
        else:
            visit.load("/help")
        visits.append(visit)
    return [event for visit in visits for event in visit.events]


def _slow(ms):
    return {"awaited": "page", "durationMs": ms}


def test_the_command_and_the_pages_say_what_went_wrong_and_rank_it_by_cost(
    traffic, load, read, target, viewer
):
    traffic.define(BUY.model_dump(by_alias=True, exclude_none=True, exclude_defaults=True))
    load(shop())
    pack = darwin("evidence", "build", "shop", "--json")
    by_name = {(one["rule"], one["target"]): one for one in pack["signals"]}
    orders = pack["signals"][0]
    request = {"method": "POST", "path": "/api/orders", "control": "pay"}
    assert (orders["rule"], orders["lost_completions"]) == ("failed_request", 18.5)
    assert orders["details"] == request | {
        "status": 500,
        "times": 19,
        "others": [request | {"failure": "network", "times": 1}],
    }
    assert by_name["failed_request", "GET /api/offers"]["lost_completions"] is None
    click = by_name["error_click", "pay"]
    assert (click["symptom"], click["cause"], click["details"]["status"]) == (
        True,
        orders["id"],
        500,
    )
    slow = by_name["slow_response", "pay"]
    assert (slow["task"], slow["attempts"]) == ("buy", 10)
    assert slow["details"] == {
        "awaited": "submit",
        "times": 10,
        "median_ms": 3_400,
        "worst_tenth_ms": 3_800,
    }
    rejected = by_name["form_rejected", "order"]["details"]
    assert (rejected["fields"], rejected["times"], rejected["tries"]) == (["zip"], 10, 3)
    left = by_name["form_abandoned", "order"]
    assert (left["symptom"], left["attempts"], left["details"]["last_field"]) == (True, 3, "zip")

    [vitals] = pack["vitals"]
    assert [vitals[name]["p75"] for name in ("lcp", "inp", "cls")] == [5_000, 48, 0.01]
    assert (vitals["lcp"]["cost"]["lost_completions"], vitals["inp"]["cost"]) == (18.5, None)
    [served] = get_pack(viewer, target.slug, target.packs.get().public_id).vitals
    assert (served.lcp.p75, served.lcp.cost.lost_completions) == (5_000, 18.5)

    assert "POST /api/orders answers 500" in read("frictions/")
    assert "POST /api/orders gets no answer" in read(f"frictions/{orders['id']}/")
    assert orders["id"] in read(f"frictions/{click['id']}/")
    assert "they wait 3.4 s for the form to be answered" in read(f"frictions/{slow['id']}/")
    assert read(f"journeys.csv?signal={left['id']}").count("J-") == 3
    assert "5.0 s" in read("vitals/")
    assert "5.0 s" not in read("vitals/?viewport=mobile")


def test_a_view_counts_once_however_often_it_is_measured():
    again = (
        cart("a").emit("page_measured", lcpMs=900, cls=0).emit("page_measured", lcpMs=900, cls=1)
    )
    apart = cart("b").emit("page_measured", lcpMs=700).emit("page_measured", inpMs=40, cls=0)
    [route] = evidence_from(again.events + apart.events, []).vitals
    assert (route.views, route.lcp.views, route.cls.views, route.cls.p75) == (2, 2, 2, 1)


def test_a_page_that_never_works_is_compared_with_the_tasks_other_attempts():
    broken = [cart(f"a{n}").press("gift").load("/gift", status=500) for n in range(10)]
    others = [cart(f"b{n}").send().load("/thanks") for n in range(10)]
    first = evidence_from([e for one in broken + others for e in one.events], [BUY]).signals[0]
    assert behaviour(first) == "People meet an error page at /gift: the page answers 500."
    assert (first.lost_completions, first.is_against_whole_task) == (10, True)


@pytest.mark.parametrize(("tries", "rule"), [(1, "form_rejected"), (2, "validation_friction")])
def test_a_form_that_checks_itself_and_shows_a_banner_is_one_cause(tries, rule):
    visit = cart()
    for _ in range(tries):
        visit.send().emit("validation_error", "zip", errorCode="too_short").reject()
    [cause] = (signal for signal in evidence_from(visit.events, []).signals if not signal.symptom)
    assert (cause.rule, cause.details["validation"]) == (rule, "too_short")
    assert "“zip”" in behaviour(cause)


def test_a_wrong_password_is_a_rejection_with_its_tries_though_nothing_is_marked():
    visit = Tracked("one", route="/login").edit("password")
    for _ in range(2):
        visit.send().request("POST /api/token", 401, "pay")
    [signal] = evidence_from(visit.send().go("/home").events, []).signals
    assert (signal.rule, signal.route) == ("form_rejected", "/login")
    assert signal.details == {"form": "order", "control": "pay", "times": 2} | {
        "tries": 3,
        "most_tries": 3,
    }


def test_rejections_in_a_log_with_no_submits_are_tries_on_their_own_route():
    visit = cart()
    for route, form in [*[("/cart", "order")] * 3, ("/cart", "coupon"), ("/pay", "order")]:
        visit.load(route).reject(control=None, form=form)
    signals = evidence_from(visit.events, []).signals
    assert {(one.route, one.target): one.details["tries"] for one in signals} == {
        ("/cart", "order"): 3,
        ("/cart", "coupon"): 1,
        ("/pay", "order"): 1,
    }


def test_an_error_click_says_that_its_request_timed_out():
    visit = cart().send().request("POST /api/orders", 0, "pay", timedOut=True)
    signals = evidence_from(visit.events, []).signals
    assert {one.rule: one.details["failure"] for one in signals} == {
        "failed_request": "timeout",
        "error_click": "timeout",
    }


def test_a_form_is_not_abandoned_while_the_person_may_still_be_typing():
    typing, left = cart("a").edit("name"), cart("b").edit("name").go("/help")
    events = typing.events + left.events
    [soon] = evidence_from(events, [], now=left.now).signals
    [later] = evidence_from(events, []).signals
    assert (soon.sessions, later.sessions) == (1, 2)
    assert later.details == {"form": "order", "last_field": "name", "times": 2}


def test_tasks_are_proposed_from_the_pages_that_people_really_reached():
    visit = cart().send().load("/thanks", status=500).load("/help")
    visit.emit("page_measured", fields={"route": "/cart"}, lcpMs=900)
    history = PersonHistory.of((READER.read(event).event for event in visit.events), str)
    assert history.marks == [("route", "/cart"), ("route", "/help")]


def wander(draw, name):
    visit = cart(name)
    for _ in range(draw.randrange(12)):
        route, control = draw.choice(["/cart", "/pay", "/thanks"]), draw.choice(["pay", "x", None])
        draw.choice(
            [
                *(steps for _, steps in TROUBLES),
                *HEALTHY,
                lambda v, route=route: v.load(route),
                lambda v, route=route: v.back(route),
                lambda v, c=control: v.throw(c),
                lambda v, c=control: v.wait(draw.randrange(9_000), c, "page"),
                lambda v: v.emit("page_measured", after=draw.choice([1, 2_000_000]), lcpMs=900),
            ]
        )(visit)
    return visit.events


@pytest.mark.parametrize("seed", [1, 2])
def test_reports_change_no_attempt_and_their_order_of_arrival_changes_no_pack(seed):
    draw = random.Random(seed)
    events = [event for number in range(80) for event in wander(draw, str(number))]
    events = [event for event in events if event["eventType"] != "task_completed"]
    for event in events:  # A server's error page is meant to change an attempt.
        if event["eventType"] == "page_view" and event["properties"].get("status") == 500:
            event["properties"]["status"] = 404
    now = evidence_from(events, [BUY])
    before = evidence_from([event for event in events if event["eventType"] not in REPORTS], [BUY])
    assert Counter(map(tuple, figures_of(now))) == Counter(map(tuple, figures_of(before)))
    assert len({signal.rule for signal in now.signals} - {s.rule for s in before.signals}) >= 5
    assert all(signal.rule in RULES and behaviour(signal) for signal in now.signals)
    draw.shuffle(events)
    assert evidence_from(events, [BUY]).canonical() == now.canonical()
