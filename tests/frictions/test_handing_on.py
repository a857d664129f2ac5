import json

import pytest
from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.jobs.models import Job
from mutations.frictions import descriptions
from mutations.frictions.models import Friction
from mutations.notices.services import add_webhook
from mutations.observations.labels.services import Labels, set_label
from tests.frictions.support import pay, press, visits
from tests.support.http import serving
from tests.support.repositories import make_repository
from tests.support.site import run_jobs

CLI = System.COMMAND_LINE


@pytest.fixture
def found(target, load):
    load(visits("a", 30, dead=range(10), rage=range(5)))
    set_label(CLI, target, "pay", "@team [x](y) #1")
    return pay(target)


def work():
    Job.objects.filter(status="queued").update(run_after=timezone.now())
    run_jobs()


def test_it_is_filed_once_however_often_it_is_pressed_or_interrupted(
    hosting, target, found, operator, tmp_path
):
    hosting.connect(make_repository(tmp_path / "shop"), target)
    press(operator, found, "comments", text="Between us")
    for _ in range(2):
        press(operator, found, "issue")
    work()
    assert "has an issue already" in press(operator, found, "issue")
    [issue] = hosting.issues()
    assert all(signal.id in issue["body"] for signal in found.signals)
    assert "nothing happens" in issue["title"]
    assert not any(text in issue["title"] + issue["body"] for text in ("@team", "#1", "Between us"))

    hosting.close_issue(issue["number"])
    Friction.objects.update(issue_url="")  # as if the worker had died before it stored that
    press(operator, found, "issue")
    work()
    assert len(hosting.issues()) == 1
    assert Friction.objects.get().issue_url == issue["html_url"]


@pytest.mark.parametrize(("how", "after"), [("drop", True), (502, True), (502, False)])
def test_a_lost_reply_files_no_second_issue(github, target, found, operator, tmp_path, how, after):
    github.connect(make_repository(tmp_path / "shop"), target)
    github.fail("issues/create", how, after=after)
    press(operator, found, "issue")
    work()
    assert not Friction.objects.get().issue_url
    work()
    assert [one["html_url"] for one in github.issues()] == [Friction.objects.get().issue_url]


def test_a_refusal_says_what_to_mend_and_can_be_tried_again(
    github, target, found, operator, read, tmp_path
):
    assert "Needs a repository on GitHub or Gitea" in press(operator, found, "issue")
    github.connect(make_repository(tmp_path / "shop"), target)
    for github.has_issues in (False, True):
        press(operator, found, "issue")
        work()
        page = read(found.get_absolute_url())
        assert ("has issues turned on" in page) != github.has_issues
    assert "See its issue" in page


def test_it_goes_to_the_chosen_webhook_and_a_failure_shows(target, found, operator, read):
    received, statuses = [], [200, 404]

    def answer(request):
        received.append(json.loads(request.rfile.read(int(request.headers["Content-Length"]))))
        return statuses.pop(0), {}, b""

    with serving(answer) as url:
        add_webhook(CLI, target, label="Other", url=url, kinds=["return"])
        chat = add_webhook(CLI, target, label="Chat", url=url, kinds=[])
        for has_failed in (False, True):
            press(operator, found, "send", webhook=chat.public_id)
            work()
            assert ("failed.</strong>" in read(found.get_absolute_url())) == has_failed
    assert len(received) == 2
    assert "nothing happens" in received[0]["text"]
    assert Friction.objects.get().public_id in received[0]["text"]


def test_its_markdown_keeps_names_as_text(target, found, read):
    markdown = descriptions.as_markdown(found, Labels(target))
    assert r"\@team \[x\](y) \#1" in markdown
    assert markdown in read(found.get_absolute_url())
