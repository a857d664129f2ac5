"""One fix is one change, however often it is tried, and it has one state on every page."""

import json
import re
from importlib import import_module

import pytest
from django.apps import apps
from django.db import connection
from django.urls import reverse
from django.utils import timezone

from darwin_site.access.actors import System
from mutations.api import queries as api
from mutations.delivery.models import Execution
from mutations.delivery.services import executions
from mutations.delivery.states import State
from mutations.delivery.status import home_items
from mutations.portfolio.models import Manifest
from mutations.portfolio.services import renew
from tests.factories import create_execution
from tests.support.delivery import CLEARER, settled
from tests.support.site import signed_in


def change_contract(shop, **keys):
    contract = json.loads((shop.clone.path / "darwin.target.json").read_text())
    shop.clone.commit({"darwin.target.json": json.dumps(contract | keys)}, "Mend the contract")


def renewed(shop):
    shop.clone.commit({"README.md": f"# After {shop.clone.head}\n"})
    return renew(System.COMMAND_LINE, shop.manifest, now=timezone.now())


def genome(user):
    return signed_in(user).get(reverse("genome:timeline", args=["shop"])).text


def badges(user, url):
    return re.findall(r'class="badge (\w+)">([^<]+)', signed_in(user).get(url).text)


@pytest.mark.slow
@pytest.mark.parametrize("contract", [{"setupCommands": ["exit 3"]}])
def test_trying_again_uses_the_contract_as_it_was_mended(shop, operator):
    change, first = shop.implement(), shop.manifest
    assert change.problem_code == "setup_failed"
    change_contract(shop, setupCommands=["true"])
    session, again = signed_in(operator), reverse("delivery:start", args=["shop", first.public_id])
    assert "Mend the contract" in session.get(again).text

    session.post(again, {"patch": shop.clone.patch(CLEARER)})

    assert settled(change).state == "pull_request_open"
    assert [check["command"] for check in change.current_round.checks] == ["true", "sh check.sh"]
    assert (change.manifest.base_sha, change.current_round.renewed_from) == (shop.main, first)
    assert [item.badge for item in home_items(operator)] == ["In review"]
    assert "<h2>1 change</h2>" in genome(operator)
    assert session.get(again).url == change.get_absolute_url()
    assert shop.release(change).state == "released"


@pytest.mark.stack
def test_a_manifest_that_is_renewed_by_hand_carries_on_the_failed_change(shop, operator):
    failed = create_execution(shop.manifest, state=State.FAILED)
    manifest = renewed(shop)

    change = executions.start_execution(operator, manifest, patch=shop.clone.patch(CLEARER))

    assert (change, change.manifest, change.round_number) == (failed, manifest, 2)
    assert change.current_round.base_sha == shop.main


def test_a_change_that_was_sent_back_keeps_its_base_until_the_contract_changes(shop):
    change = create_execution(shop.manifest, state=State.FAILED, problem_code="changes_requested")
    shop.clone.commit({"README.md": "# Ours\n"})
    assert executions.base_of_retry(change) is None

    change_contract(shop, validationCommands=["true"])
    assert executions.base_of_retry(change) == shop.main


def test_tries_that_were_left_behind_are_not_counted_or_waited_on(shop, operator):
    create_execution(shop.manifest, state=State.FAILED)
    create_execution(renewed(shop), state=State.CANCELLED)
    last = create_execution(renewed(shop), state=State.FAILED)

    assert [item.url for item in home_items(operator)] == [last.get_absolute_url()]
    assert "<h2>1 change</h2>" in genome(operator)


@pytest.mark.slow
def test_a_change_that_was_rolled_back_says_so_everywhere(shop, reviewer):
    change = shop.release(shop.propose())
    # Erasing a person rewrites a manifest's text, which must not stand in a rollback's way.
    redacted = shop.manifest.redacted(shop.manifest.document | {"brief": "-"}, now=timezone.now())
    Manifest.objects.update(**redacted)
    change = Execution.objects.get()
    shop.release(settled(executions.prepare_rollback(reviewer, change)))

    pages = [change.get_absolute_url(), shop.manifest.get_absolute_url()]
    pages += [reverse(name, args=["shop"]) for name in ("portfolio:overview", "genome:timeline")]
    for url in pages:
        shown = badges(reviewer, url)
        assert ("warn", "Rolled back") in shown, url
        assert ("good", "Released") not in shown, url
    listed = badges(reviewer, reverse("delivery:list", args=["shop"]))
    assert listed[::2] == [("good", "Released"), ("warn", "Rolled back")]
    assert api.get_execution(reviewer, "shop", change.public_id).state == "rolled_back"

    session, warning = signed_in(reviewer), "repeats a change that was released and rolled back"
    assert warning in session.get(shop.manifest.analysis.get_absolute_url()).text
    assert warning not in session.get(shop.manifest.get_absolute_url()).text


def test_a_review_folds_its_hashes_away(shop, reviewer):
    change = shop.propose()

    for row, hashes in [
        (change, [shop.manifest.hash, change.current_round.head_sha]),
        (shop.manifest, [shop.manifest.hash, shop.manifest.pack.hash]),
        (shop.manifest.analysis, [shop.manifest.analysis.hash]),
    ]:
        page = signed_in(reviewer).get(row.get_absolute_url()).text
        shown, folded = page.split("<summary>Provenance</summary>")
        for value in hashes:
            assert f">{value[:12]}<" in folded
            assert f">{value[:12]}<" not in shown


@pytest.mark.stack
def test_stored_changes_get_their_bundle_and_their_state(shop):
    live = shop.target.deployments.create(
        commit_sha=shop.main, app_version="v1", verified_at=timezone.now()
    )
    released = {"state": State.RELEASED, "merged_sha": shop.main, "deployment": live}
    undone = create_execution(shop.manifest, **released)
    rollback = create_execution(shop.manifest, reverts=undone, **released)
    Manifest.objects.update(bundle="")

    editor = connection.schema_editor()
    import_module("mutations.portfolio.migrations.0004_one_change").fill_bundles(apps, editor)
    marking = import_module("mutations.delivery.migrations.0004_mark_rolled_back")
    marking.mark_rolled_back(apps, editor)

    assert Manifest.objects.get().bundle == "M1"
    states = dict(Execution.objects.values_list("pk", "state"))
    assert states == {undone.pk: "rolled_back", rollback.pk: "released"}
