"""What every forge promises. Each test is one story, since a push to Gitea takes a second."""

from dataclasses import replace

import pytest

from darwin_site.access.actors import System
from mutations.delivery.forges.base import HostPreview, Proposal
from mutations.delivery.forges.factory import forge_of
from mutations.targets.services import add_target
from tests.forges.conftest import BRANCH, CHANGE, open_change, patiently
from tests.support.hosting import Hosting
from tests.support.refusals import refused
from tests.support.repositories import Clone

pytestmark = pytest.mark.django_db

RENAME = {"src/menu.js": None, "src/menü one.js": 'link("nav-products", "/products/" + id);\n'}


class OnThisMachine(Hosting):
    def __init__(self, folder):
        super().__init__(folder)
        self.bare, self.push_url = Clone(folder / "shop.git"), str(folder / "shop.git")
        Clone(folder).git("init", "--bare", "--initial-branch=main", "shop.git")

    def connect(self, clone, **settings):
        self.host(clone)
        return add_target(System.COMMAND_LINE, "Shop", repository=self.push_url, **settings)


@pytest.fixture(params=["local", "github", pytest.param("gitea", marks=pytest.mark.slow)])
def anywhere(request, tmp_path):
    if request.param == "local":
        return OnThisMachine(tmp_path)
    return request.getfixturevalue(request.param)


@pytest.mark.slow
def test_a_change_is_published_revised_and_merged_once_however_often_it_is_asked(anywhere, clone):
    target = anywhere.connect(clone, commit_author="Shop bot <bot@shop.example>")
    forge, first = open_change(target, clone)
    assert open_change(target, clone)[1] == first
    assert anywhere.tip(BRANCH) == forge.head(BRANCH) == first.head
    assert anywhere.bare.git("log", "-1", "--format=%an %ae", BRANCH) == "Shop bot bot@shop.example"

    patch = clone.patch(CHANGE | RENAME)
    head = forge.publish(BRANCH, first.base, patch, "Rename the menu", after=first.head)
    proposal = replace(first, head=head)
    pull = forge.pull_request(proposal)
    assert (pull.state, pull.head, pull.into, pull.merge_commit) == ("open", head, "main", "")
    assert set(patiently(lambda: forge.changed_files(proposal))) == {*CHANGE, *RENAME}
    assert forge.requirements(proposal) == []
    assert forge.preview(head) is None
    with refused("head_moved"):
        patiently(lambda: forge.squash_merge(first, "Release the first round"))
    assert anywhere.tip() == first.base

    commit = patiently(lambda: forge.squash_merge(proposal, "Clearer button\n\nIt says Pay now."))
    assert forge.squash_merge(proposal, "Clearer button") == commit == anywhere.tip()
    assert target.open_repository().tip("main") == commit
    parents, message = anywhere.bare.git("log", "-1", "--format=%P%n%B", "main").split("\n", 1)
    assert parents == first.base
    assert message.startswith("Clearer button\n\nIt says Pay now.\n\nDarwin-Release: release-1")
    assert "Pay now" in anywhere.read("src/cart.js")

    forge.close(proposal, "Too late to matter.")
    forge.delete_branch(BRANCH, head)
    forge.delete_branch(BRANCH, head)
    assert not anywhere.tip(BRANCH)
    pull = forge.pull_request(proposal)
    assert (pull.state, pull.head, pull.merge_commit) == ("merged", head, commit)


@pytest.mark.slow
def test_a_colleagues_work_on_the_branch_is_never_merged_unseen_or_overwritten(anywhere, clone):
    forge, proposal = open_change(anywhere.connect(clone), clone)

    theirs = anywhere.push({"src/cart.js": "theirs\n"}, BRANCH, force=True)

    assert forge.pull_request(proposal).head == theirs
    with refused("head_moved", theirs[:12]):
        patiently(lambda: forge.squash_merge(proposal, "Release"))
    with refused("head_moved"):
        forge.publish(BRANCH, proposal.base, clone.patch(RENAME), "More", after=proposal.head)
    with refused("invalid_branch"):
        forge.publish("main", proposal.base, clone.patch(RENAME), "More", after=proposal.base)
    with refused("unknown_branch"):
        forge.head("darwin/nothing")
    forge.delete_branch(BRANCH, proposal.head)
    assert (anywhere.tip(), anywhere.tip(BRANCH)) == (proposal.base, theirs)


def test_branch_rules_are_waited_for_and_a_persons_merge_is_noticed(hosting, clone):
    forge, proposal = open_change(hosting.connect(clone), clone)
    hosting.protect(checks=["ci/test"], approvals=1)

    def missing():
        return {(item.kind, item.failed) for item in forge.requirements(proposal)}

    assert missing() == {("check", False), ("approval", False)}
    with refused("merge_refused"):
        patiently(lambda: forge.squash_merge(proposal, "Release"))
    hosting.set_status(proposal.head, "ci/test", "failure")
    hosting.approve(proposal.number)
    assert missing() == {("check", True)}
    hosting.set_status(proposal.head, "ci/test", "success")
    hosting.set_status(
        proposal.head, "netlify/shop/deploy-preview", "success", "https://pr.example/"
    )
    assert missing() == set()
    assert forge.preview(proposal.head) == HostPreview("ready", "https://pr.example/", "shop")

    commit = hosting.merge(proposal.number)
    hosting.push({"README.md": "After the merge\n"}, BRANCH)

    pull = forge.pull_request(proposal)
    assert (pull.state, pull.merge_commit, pull.ended_by) == ("merged", commit, "colleague")
    assert (pull.head, hosting.merges) == (proposal.head, 1)


@pytest.mark.slow
def test_a_conflict_is_named_and_a_closed_pull_request_stays_closed(hosting, clone):
    target = hosting.connect(clone)
    forge, proposal = open_change(target, clone)
    hosting.push({"src/cart.js": "another idea\n"})
    hosting.protect(up_to_date=True)

    assert forge.requirements(proposal)
    with refused("merge_conflict", "src/cart.js"):
        patiently(lambda: forge.squash_merge(proposal, "Release"))

    forge.close(proposal, "Rejected in review.")
    forge.close(proposal, "Rejected in review.")
    pull = forge_of(target).open_pull_request(replace(proposal, number=0), "Again", "")
    assert (pull.state, pull.number, pull.ended_by) == ("closed", proposal.number, "darwin-bot")
    assert hosting.comments(proposal.number) == ["Rejected in review."]
    with refused("merge_refused"):
        forge.squash_merge(proposal, "Release")
    assert [pull["state"] for pull in hosting.pulls()] == ["closed"]


@pytest.mark.slow
def test_a_default_branch_with_a_slash_has_its_pull_request_and_its_rules(hosting, clone):
    clone.git("branch", "release/1")
    forge = forge_of(hosting.connect(clone))
    head = forge.publish(BRANCH, clone.head, clone.patch(CHANGE), "Clearer button")
    proposal = Proposal(BRANCH, "release/1", head, clone.head, "release-1")
    pull = forge.open_pull_request(proposal, "Clearer button", "")
    assert forge.open_pull_request(proposal, "Clearer button", "") == pull

    hosting.protect("release/1", up_to_date=True)
    assert forge.requirements(proposal) == []
    hosting.push({"README.md": "Newer\n"}, "release/1")
    assert [item.kind for item in forge.requirements(proposal)] == ["out_of_date"]


def test_a_strangers_pull_request_under_the_same_number_is_left_alone(hosting, clone):
    forge, theirs = open_change(hosting.connect(clone), clone)
    ours = replace(theirs, branch="darwin/from-another-repository")

    with refused("no_pull_request", "repository been changed"):
        forge.pull_request(ours)
    with refused("no_pull_request"):
        forge.close(ours, "Cancelled.")
    assert hosting.pulls()[0]["state"] == "open"

    hosting.merge(theirs.number)
    hosting.delete_branch(theirs.branch)
    assert forge.pull_request(theirs).state == "merged"
