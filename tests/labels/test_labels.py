import pytest
from bs4 import BeautifulSoup
from django.template import Context, Template
from django.urls import reverse
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from darwin_site.access.actors import System
from darwin_site.errors import Refusal
from mutations.observations.ingest.imports import import_events
from mutations.observations.labels import services
from mutations.observations.labels.rules import MAX_LABEL, clean_label
from mutations.observations.labels.services import Labels, set_label
from mutations.observations.queries import samples
from tests.observations.sessions import START, Visit
from tests.support.pages import OpenForm
from tests.support.refusals import refused
from tests.support.site import audited, signed_in

BUTTON = "button-1k3x9zq"


def load(target, *visits):
    events = [event for visit in visits for event in visit.events]
    import_events(System.COMMAND_LINE, target, events, now=timezone.now())


def listed(user, target, query=""):
    return signed_in(user).get(reverse("labels:list", args=[target.slug]) + query)


def test_a_label_is_set_changed_and_removed_and_the_audit_log_never_holds_its_text(
    operator, target
):
    for text in ("Pay", "Pay", " Pay\n now "):
        set_label(operator, target, BUTTON, text)
    assert Labels(target) == {BUTTON: "Pay now"}
    label = target.labels.get()
    set_label(operator, target, BUTTON, "")
    assert Labels(target) == {}
    entries = audited("label.set") + audited("label.removed")
    assert [entry["objectId"] for entry in entries] == [label.public_id] * 3
    assert "Pay" not in repr(entries)


def test_bad_labels_are_refused_with_the_cause(operator, viewer, target, monkeypatch):
    monkeypatch.setattr(services, "MAX_LABELS", 1)
    set_label(operator, target, BUTTON, "Pay")
    with refused("forbidden", "operator"):
        set_label(viewer, target, BUTTON, "Mine")
    with refused("label_too_long", "80"):
        set_label(operator, target, BUTTON, "x" * 81)
    with refused("invalid_label"):
        set_label(operator, target, BUTTON, "a\0b")
    with refused("invalid_control"):
        set_label(operator, target, "<b>", "Pay")
    with refused("invalid_route"):
        set_label(operator, target, BUTTON, "Pay", route="/cart?coupon=1")
    with refused("too_many_labels"):
        set_label(operator, target, "other", "Back")
    set_label(operator, target, BUTTON, "Pay now")
    assert Labels(target) == {BUTTON: "Pay now"}


@given(st.text(st.characters(exclude_categories=()) | st.sampled_from("\n\u202e "), max_size=90))
def test_any_text_is_refused_or_becomes_one_short_line(text):
    try:
        label = clean_label(text)
    except Refusal:
        return
    assert len(label) <= MAX_LABEL
    assert len(label.splitlines()) <= 1
    assert "\u202e" not in label
    assert clean_label(label.encode().decode()) == label


def test_pages_show_a_label_as_text_and_offer_to_find_only_a_generated_id(operator, target):
    def show(control, route=""):
        source = "{% load labels %}{% control_labels target as labels %}{% control id labels at %}"
        return Template(source).render(Context({"target": target, "id": control, "at": route}))

    assert f"find/?control={BUTTON}" in show(BUTTON)
    assert show("checkout") == "<code>checkout</code>"
    set_label(operator, target, BUTTON, "<i>Pay</i>")
    set_label(operator, target, BUTTON, "Refund", route="/:org/orders")
    target.studies.update(route_patterns=["/:org/orders"])
    assert "&lt;i&gt;Pay" in show(BUTTON, "/cart")
    assert "Refund" in show(BUTTON, "/acme/orders")
    assert "Refund on /:org/orders, &lt;i&gt;Pay&lt;/i&gt; elsewhere" in show(BUTTON)


def save_first_field(user, target, control, text, route):
    """Fill in the first field that the Controls page offers, which must be for this route."""
    page = BeautifulSoup(listed(user, target).text, "lxml")
    form = page.select_one(f"form:has([name=control][value='{control}'])")
    fields = {field["name"]: field.get("value", "") for field in form.select("input")}
    assert fields["route"] == route
    signed_in(user).post(form["action"], {**fields, "text": text})


def sentences(user, target):
    return signed_in(user).get(f"/t/{target.slug}/observations/frictions/").text


@pytest.mark.parametrize("control", [BUTTON, "button-9kx3zq"], ids=["tracked", "imported"])
def test_a_generated_ids_label_renames_nothing_on_another_page(operator, target, control):
    visit = Visit(route="/cart").click(control, times=2).signal("dead_click", control)
    load(target, visit.go("/orders").click(control).signal("dead_click", control))
    save_first_field(operator, target, control, "Pay", "/cart")
    assert "“Pay” on /cart" in sentences(operator, target)
    assert f"“{control}” on /orders" in sentences(operator, target)
    assert f"Label of {control} on /orders" in listed(operator, target).text
    form = signed_in(operator).get(reverse("observations:new_task", args=[target.slug]))
    assert "Pay on /cart" in form.text


def test_a_given_ids_label_holds_on_every_page(operator, target):
    load(target, Visit().click("pay").go("/orders").signal("dead_click", "pay"))
    save_first_field(operator, target, "pay", "Pay", "")
    assert "“Pay” on /orders" in sentences(operator, target)


def test_a_label_for_every_page_holds_wherever_no_other_is_given(operator, target):
    set_label(operator, target, BUTTON, "Menu")
    visit = Visit(route="/cart").click(BUTTON).signal("dead_click", BUTTON)
    load(target, visit.go("/orders").signal("dead_click", BUTTON))
    assert 'value="Menu"' in listed(operator, target).text
    save_first_field(operator, target, BUTTON, "Pay", "/cart")
    assert "“Pay” on /cart" in sentences(operator, target)
    assert "“Menu” on /orders" in sentences(operator, target)


def test_a_label_follows_its_route_into_a_later_pattern(operator, target):
    load(target, Visit(route="/acme/orders").click(BUTTON).signal("dead_click", BUTTON))
    save_first_field(operator, target, BUTTON, "Refund", "/acme/orders")
    target.studies.update(route_patterns=["/:org/orders"])
    assert "“Refund” on /:org/orders" in sentences(operator, target)
    save_first_field(operator, target, BUTTON, "Repay", "/:org/orders")
    assert "“Repay” on /:org/orders" in sentences(operator, target)


def test_the_page_lists_unlabelled_generated_ids_first_and_keeps_classes_apart(operator, target):
    real = Visit().click("checkout", times=3).click(BUTTON).go("/cart").click(BUTTON)
    load(target, real, Visit("robot", source="automated").click("checkout"))
    set_label(operator, target, "gone", "Old banner")
    response = listed(operator, target, "?class=measured")
    assert "3 clicks on" in response.text
    page = response.context["page"]
    assert [(control.id, control.clicks) for control in page] == [
        (BUTTON, {"/home": 1, "/cart": 1}),
        ("checkout", {"/home": 3}),
        ("gone", {}),
    ]
    set_label(operator, target, BUTTON, "Pay")
    assert listed(operator, target).context["page"][0].id == "checkout"
    assert [control.id for control in listed(operator, target, "?q=PAY").context["page"]] == [
        BUTTON
    ]


def test_the_page_reads_only_the_latest_sessions(viewer, target, monkeypatch):
    monkeypatch.setattr(samples, "MAX_EVENTS", 4)
    days = [Visit(f"{n}", start=START.replace(day=n)).click(f"day-{n}") for n in (3, 4, 5)]
    load(target, *days)
    response = listed(viewer, target)
    assert [control.id for control in response.context["page"]] == ["day-4", "day-5"]
    assert "latest 2 sessions" in response.text


@pytest.mark.parametrize("headers", [{}, {"HX-Request": "true"}])
def test_an_operator_can_save_from_the_page_and_a_viewer_cannot(operator, viewer, target, headers):
    def save(user, text):
        url = reverse("labels:save", args=[target.slug])
        return signed_in(user).post(url, {"control": BUTTON, "text": text}, headers=headers)

    assert save(operator, "Pay").status_code in (200, 302)
    assert save(viewer, "Mine").status_code == 403
    assert "up to 80 characters" in save(operator, "x" * 81).text
    assert Labels(target) == {BUTTON: "Pay"}


def test_a_label_that_changed_meanwhile_is_replaced_only_by_saving_again(operator, target):
    load(target, Visit().click("pay"))
    page = OpenForm(signed_in(operator), reverse("labels:list", args=[target.slug]), "control")
    set_label(operator, target, "pay", "Theirs")

    def save(text):
        sent = page.values | {"text": text}
        answer = page.client.post(page.action, sent, headers={"HX-Request": "true"}).text
        page.values["shown"] = BeautifulSoup(answer, "lxml").input["value"]
        return answer

    assert "now “Theirs”" in save("Mine")
    assert Labels(target)["pay"] == "Theirs"
    assert "Saved." in save("Mine")
    assert "Saved." in save("Mine again")
    assert Labels(target)["pay"] == "Mine again"


def test_a_sample_reads_no_more_of_a_full_inbox_than_it_needs(target, traffic, monkeypatch):
    monkeypatch.setattr(samples, "MAX_EVENTS", 4)
    traffic.send(Visit(f"{n}", start=START.replace(day=n)).click(f"day-{n}") for n in range(3, 9))
    sample = samples.SessionSample(target, samples.Selection())
    assert [control for control, *_ in sample.clicks()] == ["day-7", "day-8"]
    assert sample._engine.one("SELECT count(*) FROM inbox") == (4,)
