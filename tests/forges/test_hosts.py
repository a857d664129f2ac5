"""Vercel and Netlify, by the statuses and deployments that they report to GitHub."""

import pytest

from mutations.delivery.forges.factory import forge_of
from mutations.delivery.status import check_forge_access
from tests.forges.conftest import BRANCH, open_change

pytestmark = pytest.mark.django_db

DASH = "\u2013"
LOG = "https://vercel.com/acme/shop/8vDmp"


@pytest.fixture
def opened(github, clone):
    forge, proposal = open_change(github.connect(clone), clone)
    forge.target.slug = "acme"  # which says nothing of the projects below
    return forge, proposal.head


def vercel_builds(github, head, project):
    github.set_status(head, f"Vercel {DASH} {project}", "success", LOG, "Deployment has completed")
    github.deploy(head, "success", f"https://{project}.example", f"Preview {DASH} {project}")


@pytest.mark.slow
def test_an_address_that_a_gitea_account_hides_stays_out_of_commits(gitea, clone):
    gitea.token = gitea.server.new_token("darwin-bot", ["all"])
    forge = forge_of(gitea.connect(clone))
    for hidden, address in [(True, "noreply.127.0.0.1"), (False, "example.com")]:
        own = {"Authorization": f"Bearer {gitea.token}"}
        gitea.server.client.patch("/user/settings", json={"hide_email": hidden}, headers=own)
        assert forge.author() == ("darwin-bot", f"darwin-bot@{address}")


def test_commits_are_by_the_tokens_account_and_setup_says_what_vercel_needs(github, opened):
    forge, head = opened
    author = github.bare.git("log", "-1", "--format=%an <%ae>", BRANCH)
    assert author == "darwin-bot <4242+darwin-bot@users.noreply.127.0.0.1>"

    def advice():
        return [one.detail for one in check_forge_access(forge.target) if one.part == "Vercel"]

    assert advice() == []
    github.set_status(github.tip(), "Vercel", "success", LOG)
    assert "by darwin-bot" in advice()[0]
    github.private = False
    assert advice() == []

    said = "Git author darwin-bot must have access to the project on Vercel to create deployments."
    github.set_status(head, "Vercel", "failure", LOG, said)
    assert (forge.preview(head).state, forge.preview(head).reason) == ("failed", said)


@pytest.mark.parametrize(
    "setting",
    [
        {"folder": "apps/store"},
        {"production_url": "https://acme-store.vercel.app"},
        {"host_project": "Acme-Store", "folder": "docs"},
    ],
)
def test_in_a_monorepo_the_targets_own_preview_is_waited_for(github, opened, setting):
    forge, head = opened
    vars(forge.target).update(setting)
    github.set_status(head, f"Vercel {DASH} acme-store", "pending", LOG)
    vercel_builds(github, head, "docs")
    github.deploy(head, "success", "https://live.example", f"Production {DASH} acme-store")
    github.deploy(head, "failure", environment="tests")
    assert forge.preview(head).state == "building"

    vercel_builds(github, head, "acme-store")
    assert forge.preview(head).url == "https://acme-store.example"


def test_among_projects_that_could_each_be_the_target_none_is_guessed(github, opened):
    forge, head = opened
    for project in ("store", "docs"):
        vercel_builds(github, head, project)

    for named in ("", "misspelt"):
        forge.target.host_project = named
        preview = forge.preview(head)
        assert (preview.state, preview.url) == ("unknown", "")
        assert preview.reason.endswith("docs, store.")


def test_a_site_that_netlify_skipped_is_no_preview(github, opened):
    forge, head = opened
    log, url = "https://app.netlify.com/sites/docs/deploys/62", "https://deploy-preview-1.example"
    github.set_status(
        head, "netlify/docs/deploy-preview", "success", log, "Deploy Preview canceled."
    )
    assert (forge.preview(head).state, forge.preview(head).url) == ("skipped", "")

    github.set_status(head, "netlify/store/deploy-preview", "success", url, "Deploy Preview ready!")
    assert forge.preview(head).url == url
    forge.target.folder = "docs"
    assert forge.preview(head).state == "skipped"
