from datetime import UTC, datetime

import pytest
from django.template import Context, Template
from django.utils import timezone

from mutations.observations.queries.versions import Versions
from mutations.runner.git import Git
from tests.factories import create_target

pytestmark = pytest.mark.django_db


@pytest.fixture
def shipped(tmp_path):
    """A target, and three commits, of which the first two were deployed in March 2020."""
    target, _ = create_target("Shop", tmp_path / "shop")
    git, shas = target.open_repository().git, []
    author = ("-c", "user.name=A", "-c", "user.email=a@example.com")
    for subject in ["Add a basket", "Fix <b>sign-up</b>", "Not deployed"]:
        shas.append(git.text(*author, "commit-tree", "HEAD^{tree}", "-m", subject))
    git.run("branch", "later", shas[2])
    for number, sha in enumerate(shas[:2], 1):
        at = datetime(2020, 3, number, 23, 30, tzinfo=UTC)
        target.deployments.create(commit_sha=sha, app_version=sha[:12], verified_at=at)
    return target, shas


def test_a_version_a_commit_and_a_period_are_named_by_date_and_subject(shipped):
    target, shas = shipped
    first, second = shas[0][:12], shas[1][:12]
    target.deployments.create(
        commit_sha=shas[0], app_version="v1..2", verified_at=datetime(2020, 4, 1, tzinfo=UTC)
    )
    label = Versions(target).label

    assert label(first) == label(f"{first}..{first}") == "1 Mar 2020 · Add a basket"
    assert label(shas[0]) == label(first)
    assert label(f"{first}..{second}") == (
        "1 Mar 2020 to 2 Mar 2020 · 2 deployments, up to Fix <b>sign-up</b>"
    )
    assert label("v1..2") == "1 Apr 2020 · v1..2 · Add a basket"
    assert label(shas[2]).endswith(" · Not deployed")
    assert [label(name) for name in ("beta", "--all", "f" * 12)] == ["beta", "--all", "f" * 7]
    with timezone.override("Asia/Tokyo"):
        assert label(first) == "2 Mar 2020 · Add a basket"


def test_a_long_list_asks_git_twice_and_shows_subjects_as_text(
    shipped, monkeypatch, django_assert_num_queries
):
    target, shas = shipped
    calls, attempt = [], Git.attempt
    monkeypatch.setattr(Git, "attempt", lambda *a, **k: calls.append(a) or attempt(*a, **k))
    template = Template("{% for name in names %}{% version target name %}{% endfor %}")
    names = [*shas, *(f"{number:012x}" for number in range(50))]

    with django_assert_num_queries(3):
        page = template.render(Context({"target": target, "names": names}))

    assert len(calls) == 2
    assert "Fix &lt;b&gt;sign-up" in page


def test_without_a_repository_a_version_keeps_its_date(target):
    at = datetime(2020, 3, 1, tzinfo=UTC)
    target.deployments.create(commit_sha="ab" * 20, app_version="ab" * 6, verified_at=at)
    assert Versions(target).label("ab" * 6) == "1 Mar 2020 · abababa"
