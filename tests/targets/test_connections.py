"""Connecting a target to a forge: its token, its mirror, and the checks on its Setup page."""

import base64
import io
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection as database
from django.urls import reverse

from darwin_site.audit.models import Entry
from darwin_site.jobs.models import Job
from mutations.checklist import check_repository
from mutations.runner.git import remove_tree
from mutations.targets import mirrors, tasks
from mutations.targets.models import Target
from mutations.targets.services import add_target, change_target
from mutations.targets.status import health_checks
from tests.support.github import Answer, GitHub
from tests.support.http import serving
from tests.support.refusals import refused
from tests.support.repositories import make_repository
from tests.support.site import darwin, run_jobs, signed_in

pytestmark = pytest.mark.django_db


@pytest.fixture
def clone(tmp_path):
    return make_repository(tmp_path / "shop")


def findings(target):
    return {finding.part: finding for finding in check_repository(target)}


def checked_again(operator, target):
    signed_in(operator).post(reverse("targets:check_connection", args=[target.slug]))
    run_jobs()
    return findings(target)


def test_one_command_recognises_the_forge_fetches_and_checks(hosting, clone, monkeypatch):
    hosting.host(clone)
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{hosting.token}\n"))

    darwin("target", "add", "Shop", "--repo", f"{hosting.url}.git", "--token-stdin", "--json")

    target = Target.objects.get()
    assert (target.forge, target.repository) == (hosting.kind, hosting.url)
    assert target.open_repository().tip("main") == clone.head
    assert {part: finding.status for part, finding in findings(target).items()} == dict.fromkeys(
        ["Repository", "Token permissions", "Branch rules"], "ok"
    ) | {"Target file": "missing"}
    assert hosting.pulls() == []
    assert hosting.bare.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"


def test_the_token_is_in_no_argument_file_row_or_page(github, clone, admin, monkeypatch):
    commands, start = [], subprocess.Popen.__init__

    def noting(process, arguments, *more, **options):
        commands.append(arguments)
        start(process, arguments, *more, **options)

    monkeypatch.setattr(subprocess.Popen, "__init__", noting)
    monkeypatch.setenv("DARWIN_FORGE_TOKEN", github.token)
    github.host(clone)

    darwin("target", "add", "Shop", "--repo", github.url)

    target, client = Target.objects.get(), signed_in(admin)
    assert target.token == github.token
    assert any("fetch" in command for command in commands)
    pages = [reverse(f"targets:{name}", args=["shop"]) for name in ("detail", "edit")]
    everything = repr(
        [
            commands,
            [file.read_bytes() for file in target.mirror_path.rglob("*") if file.is_file()],
            [list(model.objects.values()) for model in (Target, Job, Entry)],
            [client.get(page).content for page in pages],
        ]
    )
    assert github.token not in everything
    assert base64.b64encode(f"x-access-token:{github.token}".encode()).decode() not in everything


def test_the_form_connects_in_a_job_and_no_page_asks_the_forge(github, clone, admin, viewer):
    github.host(clone)
    client = signed_in(admin)
    form = {"name": "Shop", "repository": github.url, "token": github.token, "forge": "github"}

    page = client.post(reverse("targets:add"), form, follow=True)
    assert "Checking acme/shop" in page.text
    assert not github.requests
    with refused("not_fetched"):
        Target.objects.get().open_repository()

    run_jobs()
    asked = len(github.requests)
    page = client.get(reverse("targets:detail", args=["shop"]))
    assert "expires on 2040-01-31" in page.text
    assert "Check again" in page.text
    assert "Target shop, branch rules" in [finding.part for finding in health_checks()]
    signed_in(viewer).post(reverse("targets:check_connection", args=["shop"]))
    run_jobs()
    assert len(github.requests) == asked


def test_the_token_stays_on_its_host_and_follows_no_move(github, clone, admin, tmp_path_factory):
    target = github.connect(clone)
    form = {"name": "Shop", "repository": github.url, "forge": "github", "folder": "src"}
    signed_in(admin).post(reverse("targets:edit", args=["shop"]), form)
    target.refresh_from_db()
    assert (target.folder, target.token) == ("src", github.token)

    with GitHub.running(tmp_path_factory.mktemp("other")) as other:
        other.host(clone)
        moved = {"Location": f"{other.url}.git/info/refs?service=git-upload-pack"}
        github.fail("git/fetch-refs", lambda: Answer(301, headers=moved))
        with refused("repository_moved"):
            mirrors.fetch(target)

        old_mirror = target.mirror_path
        change_target(admin, target, repository=other.url)
        run_jobs()

        assert Target.objects.get().encrypted_token == ""
        assert "wants a valid token" in findings(target)["Repository"].detail
        assert f"{other.origin}/settings/" in findings(target)["Repository"].fix
        tasks.watch_repositories()
        assert (old_mirror.exists(), target.mirror_path.exists()) == (False, True)
        assert {request.operation for request in other.requests} == {"meta/get"}


def test_the_checks_say_what_is_wrong_and_how_to_mend_it(github, clone, operator):
    github.permissions |= {"contents": "read", "pull_requests": "read"}
    github.settings["allow_squash_merge"] = False
    found = findings(target := github.connect(clone))
    assert "may not push branches or open pull requests" in found["Token permissions"].detail
    assert "personal-access-tokens/new" in found["Token permissions"].fix
    assert found["Branch rules"].status == "broken"

    github.permissions = {"contents": "write", "pull_requests": "write"}
    github.settings["allow_squash_merge"] = True
    github.protect(ruleset=True, checks=["test"], approvals=2, queue=True)
    found = checked_again(operator, target)
    assert found["Token permissions"].status == "missing"
    assert "the checks test; 2 approvals; its merge queue" in found["Branch rules"].detail

    github.protect(ruleset=True, merge_methods=["rebase"])
    assert "forbids squash" in checked_again(operator, target)["Branch rules"].fix


@pytest.mark.slow
def test_a_gitea_token_that_only_reads_is_found_out(gitea, clone):
    token = gitea.server.new_token("darwin-bot", ["read:repository"])
    found = findings(gitea.connect(clone, token=token))["Token permissions"]
    assert "may not push branches or open pull requests" in found.detail


def test_a_public_repository_is_read_without_a_token(github, clone):
    github.private = False
    found = findings(github.connect(clone, token=""))
    assert (found["Target file"].label, found["Token permissions"].status) == (
        "Not tested",
        "missing",
    )


def test_what_cannot_work_is_refused_before_it_is_saved(github, clone, admin):
    with serving(lambda request: (200, {}, b"<html>")) as url, refused("unknown_forge"):
        add_target(admin, "Shop", repository=f"{url}/acme/shop")
    with refused("invalid_token"):
        add_target(admin, "Shop", repository=github.url, token="two\nlines")
    with refused("token_not_needed"):
        add_target(admin, "Shop", repository=str(clone.path), token="abc")
    with refused("actions_need_github"):
        add_target(admin, "Shop", repository=str(clone.path), runs_on="actions")
    with refused("invalid_target", "folder"):
        add_target(admin, "Shop", folder="../other")
    with refused("invalid_target", "commit_author"):
        add_target(admin, "Shop", commit_author="nobody")
    assert not Target.objects.exists()


def test_the_mirror_follows_the_forge_and_keeps_what_a_force_push_left(github, clone, monkeypatch):
    monkeypatch.setattr(mirrors, "MAX_PACKS", 1)
    target = github.connect(clone)
    first = github.push({"a.txt": "a"}, "idea")
    tasks.watch_repositories()
    run_jobs()
    second = github.push({"a.txt": "b"}, "idea", force=True)
    (target.mirror_path / "refs/heads/idea.lock").touch()  # as a stopped fetch leaves it
    assert mirrors.fetch(target).tip("idea") == second

    github.bare.git("branch", "--move", "main", "trunk")
    mirror = mirrors.fetch(target)
    assert (mirror.default_branch(), mirror.find("main")) == ("trunk", None)
    assert mirror.find(first)


def test_a_fetch_has_limits_and_its_trouble_shows_until_it_ends(github, clone, monkeypatch):
    target = github.connect(clone)
    with monkeypatch.context() as patch:
        patch.setattr(mirrors, "SECONDS", 0.2)
        github.fail("git/fetch-refs", "hang")
        with refused("timeout"):
            mirrors.fetch(target)
        github.faults.clear()
    with monkeypatch.context() as patch:
        patch.setattr(mirrors, "MAX_MIRROR_BYTES", 100)
        tasks.watch_repositories()
        run_jobs()
    assert "over the limit" in findings(target)["Repository"].detail
    assert target.open_repository().tip("main") == clone.head

    mirrors.fetch(target)
    assert findings(target)["Repository"].status == "ok"


def test_one_job_keeps_a_mirror_fresh_until_its_target_leaves_the_forge(github, clone, admin):
    target = github.connect(clone)
    pushed = github.push({"a.txt": "a"})
    for _ in range(2):
        tasks.watch_repositories()
        run_jobs()

    job = Job.objects.active().get()
    assert (job.attempt, target.open_repository().tip("main")) == (1, pushed)

    change_target(admin, target, repository="")
    Job.objects.update(run_after=job.created_at)
    run_jobs()
    assert not Job.objects.active().exists()


def test_an_empty_repository_says_so(github, admin):
    target = add_target(admin, "Shop", repository=github.url, token=github.token)
    run_jobs()
    assert "has no branch" in findings(target)["Repository"].detail


@pytest.mark.django_db(transaction=True)
def test_workers_fetch_a_lost_mirror_together_and_it_is_downloaded_once(github, clone):
    target = github.connect(clone)
    remove_tree(target.mirror_path)
    tasks.watch_repositories()
    assert Job.objects.active().count() == 1

    def fetch(_):
        try:
            return mirrors.fetch(target).tip("main")
        finally:
            database.close()

    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(fetch, range(3))) == {clone.head}
    assert len(list(target.mirror_path.glob("objects/pack/*.pack"))) == 1
