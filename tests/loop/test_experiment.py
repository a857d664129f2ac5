"""From a friction through a flag, both arms and a verdict to the clean-up, in Chromium."""

from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from mutations.experiments.models import Experiment
from mutations.observations.models import InboxEvent
from tests.experiments.conftest import KEY, add_task, crowd, started_long_ago
from tests.observations.sessions import Visit
from tests.support.dashboard import Dashboard
from tests.support.delivery import Shop, contract, settled, shop
from tests.support.programs import wait_for
from tests.support.site import darwin, run_jobs, signed_in
from tests.tracker.collector import snippet
from tests.tracker.conftest import queries_allowed

__all__ = ["contract", "queries_allowed", "shop"]

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("queries_allowed", "transactional_db")]

OLD, NEW = "Go", "Buy now"
FLAGGED = f"""await darwin.variantsReady(10_000);
button("pay", darwin.variant("{KEY}") ? "{NEW}" : "{OLD}");
"""
CLEANED = f'button("pay", "{NEW}");\n'
BUTTON = """<script>
const button = (id, textContent) =>
  document.body.append(Object.assign(document.createElement("button"), { id, textContent }));
</script>"""


@pytest.fixture
def site(live_server, monkeypatch):
    """Darwin's address. Production's page runs the cart's script, as the main branch has it."""
    address, bare = f"http://127.0.0.1:{live_server.thread.port}", Shop.page

    def page(own, request):
        status, _, versions = bare(own, request)
        script = own.clone.git("show", "main:src/cart.js")
        tracker = snippet(f"{address}/tracker.js", own.target.ingest_key)
        body = f"{tracker}<body>{BUTTON}<script type=module>{script}</script>"
        return status, {"Content-Type": "text/html"}, versions + body.encode()

    monkeypatch.setattr(Shop, "page", page)
    return address


def frustrated(people):
    for number in range(people):
        began = timezone.now() - timedelta(days=6, minutes=40 * number)
        visit = Visit(f"early-{number}", route="/cart", start=began).click("pay")
        yield visit.signal("rage_click", "pay") if number % 3 else visit.go("/thanks")


def test_a_change_is_proved_by_an_experiment_and_loses_its_flag(
    site,
    shop,
    traffic,
    reviewer,
    browser,
    page,
):
    target, you = shop.target, Dashboard(page)

    def labels_seen(until):
        """What new visitors' browsers show, each of which stays until Darwin has heard of it."""
        seen = set()
        for _ in range(20):
            with browser.new_context() as context:
                visitor = context.new_page()
                with visitor.expect_response("**/api/telemetry/**"):
                    visitor.goto(f"{target.production_url}/cart")
                seen.add(visitor.get_by_role("button").inner_text())
            if seen >= until:
                return seen
        return seen

    def workers_finish():
        shown = page.url
        page.goto("about:blank")  # It would reload itself meanwhile.
        run_jobs()
        settled(target.executions.first())
        page.goto(shown)

    add_task(target)
    traffic.load(frustrated(90))
    login = signed_in(reviewer).cookies["darwin_session"].value
    page.context.add_cookies([{"name": "darwin_session", "value": login, "url": site}])
    page.on("dialog", lambda dialog: dialog.accept())

    # An operator approves a fix as an experiment, and is told what that needs.
    page.goto(site + reverse("frictions:list", args=["shop"]))
    you.follow("pay")
    friction = page.url
    you.press("Fix this")
    run_jobs()
    page.locator("[name=change]").fill("Say what the button does.")
    page.locator("[name=patch]").fill(shop.clone.patch({"src/cart.js": FLAGGED}))
    page.get_by_text("Prove it with an experiment").click()
    page.get_by_label("Release it as an experiment").check()
    page.locator("[name=flag-key]").fill(KEY)
    page.get_by_label("Task that judges it").select_option("buy")
    you.sees("people a side")
    you.press("Approve and implement")
    you.sees("Whoever releases it agrees")
    workers_finish()

    # It starts with its release, and browsers get both arms.
    you.press("Release as an experiment")
    wait_for(lambda: target.executions.first().released_by, "the release")
    workers_finish()
    experiment = started_long_ago(Experiment.objects.get())
    you.follow("Open the experiment")
    you.sees("On for 10% of people")
    you.press("Widen to 25%")
    you.press("Widen to 50%")
    you.sees("On for 50% of people")
    assert labels_seen(until={OLD, NEW}) == {OLD, NEW}
    exposed = InboxEvent.objects.filter(type="exposed").values_list("details", flat=True)
    assert {"true" in details for details in exposed} == {True, False}

    # These browsers count as automated, so people's events are made up for the verdict.
    traffic.load(crowd(target, 300, lambda is_on: 0.8 if is_on else 0.3))
    you.press("Look now")
    you.sees("Darwin is looking")
    workers_finish()
    you.sees("On for everybody")
    you.sees("Improved")

    # The clean-up is reviewed like any other change.
    you.follow("Open the clean-up")
    you.follow("Implement")
    page.locator("[name=patch]").fill(shop.clone.patch({"src/cart.js": CLEANED}))
    you.press("Check this patch")
    you.sees("It ends the experiment")
    workers_finish()
    you.press("Release reviewed")
    wait_for(lambda: target.executions.first().released_by, "the release")
    workers_finish()
    assert labels_seen(until={NEW}) == {NEW}
    assert KEY not in shop.clone.git("show", "main:src/cart.js")

    page.goto(site + experiment.get_absolute_url())
    you.sees("The flag has been removed")
    page.goto(site + reverse("genome:timeline", args=["shop"]))
    you.sees("Randomised")
    page.goto(friction)
    you.sees("Fixed")
    assert "intact" in darwin("audit", "verify")
    assert you.faults == []
