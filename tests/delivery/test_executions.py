import html

import httpx
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from darwin_site.access.actors import System
from mutations.delivery.models import Execution
from mutations.delivery.services import executions, previews
from mutations.targets.services import change_target
from tests.support.delivery import CLEARER, page_of, settled
from tests.support.refusals import refused
from tests.support.runs import PYTHON
from tests.support.site import signed_in


def start_url(shop):
    return reverse("delivery:start", args=["shop", shop.manifest.public_id])


def branches(shop):
    return shop.clone.git("branch", "--format=%(refname:short)").split()


def test_a_pasted_patch_is_checked_and_opened_for_review(shop, operator):
    pasted = shop.clone.patch(CLEARER).replace("\n", "\r\n").strip()
    session = signed_in(operator)

    session.post(start_url(shop), {"patch": pasted})
    execution = settled(Execution.objects.get())

    reviewed = execution.current_round
    assert execution.state == "pull_request_open"
    assert shop.clone.git("rev-parse", execution.branch) == reviewed.head_sha
    assert shop.clone.head == shop.manifest.base_sha
    page = session.get(execution.get_absolute_url()).text
    for shown in ("Buy now", "all good", "1 of 3 files and 2 of 20 lines"):
        assert shown in page


def test_the_targets_agent_implements_from_the_brief(shop, operator):
    agent = "head -1 > src/notes.txt && echo '<b>Done.</b>'"
    change_target(System.DARWIN, shop.target, implementer_command=agent)

    signed_in(operator).post(start_url(shop), {"agent": "yes"})
    execution = settled(Execution.objects.get())

    assert "+# Approved change to Shop" in execution.current_round.patch
    assert "&lt;b&gt;Done." in signed_in(operator).get(execution.get_absolute_url()).text


def test_with_no_agent_a_patch_is_asked_for(shop, operator):
    with refused("no_implementer", "Give a patch"):
        executions.start_execution(operator, shop.manifest, patch=None)


def test_a_viewer_cannot_start(shop, viewer):
    response = signed_in(viewer).post(start_url(shop), {"patch": shop.clone.patch(CLEARER)})

    assert response.status_code == 403
    assert not Execution.objects.exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), ("diff".encode("utf-16"), "not UTF-8"), (b"x" * 1_000_001, "1,000,000")],
    ids=["empty", "utf-16", "large"],
)
def test_a_bad_patch_file_is_refused_on_the_form(shop, operator, content, cause):
    upload = {"file": SimpleUploadedFile("change.patch", content)}

    assert cause in signed_in(operator).post(start_url(shop), upload).text
    assert not Execution.objects.exists()


@pytest.mark.stack
def test_starting_twice_is_harmless(shop):
    assert shop.implement() == shop.implement()
    assert Execution.objects.get().rounds.count() == 1
    with refused("already_started"):
        shop.implement({"src/cart.js": "another change\n"})


@pytest.mark.parametrize(
    ("files", "code", "cause"),
    [
        ({"src/payments/charge.js": "free();\n"}, "protected_path", "src/payments/charge.js"),
        ({"src/cart.js": "BROKEN\n"}, "validation_failed", "sh check.sh"),
    ],
)
@pytest.mark.slow
def test_a_refused_patch_opens_no_review_and_is_kept_for_another_try(
    shop, operator, files, code, cause
):
    execution = shop.implement(files)

    [text] = files.values()
    assert (execution.state, execution.problem_code) == ("failed", code)
    assert cause in execution.problem
    assert branches(shop) == ["main"]
    assert f"+{text}" in execution.current_round.patch
    assert text.strip() in signed_in(operator).get(start_url(shop)).text

    assert shop.implement().state == "pull_request_open"
    first = reverse("delivery:round", args=["shop", execution.public_id, 1])
    assert cause in signed_in(operator).get(first).text


def test_a_manifest_on_an_old_base_is_refused_and_can_be_renewed(shop, operator):
    shop.clone.commit({"README.md": "# Our shop\n"}, "Own the shop")

    with refused("base_moved", "Renew it"):
        shop.implement()
    page = signed_in(operator).get(start_url(shop)).text
    for shown in ("Renew on the present base", "Own the shop", "README.md"):
        assert shown in page


def test_a_base_that_was_never_deployed_is_warned_of(shop, operator):
    session, warning = signed_in(operator), "Production has never reported"
    assert warning in session.get(start_url(shop)).text

    session.post("/t/shop/setup/check/")
    assert warning not in session.get(start_url(shop)).text


def test_the_agent_gets_its_key_and_nobody_sees_it(shop, admin, reviewer):
    key = {"name": "AGENT_KEY", "value": "correct-horse", "purpose": "implementer"}
    agent = 'echo "my key is $AGENT_KEY"; echo ${#AGENT_KEY} > src/length.txt'
    change_target(admin, shop.target, implementer_command=agent)
    assert signed_in(reviewer).post("/t/shop/setup/variables/", key).status_code == 403
    page = signed_in(admin).post("/t/shop/setup/variables/", key, follow=True).text

    done = settled(executions.start_execution(admin, shop.manifest, patch=None)).current_round

    assert "+13" in done.patch
    assert "AGENT_KEY" in page
    assert "correct-horse" not in page + done.report + str(shop.target.variables.values())


def test_a_cancelled_execution_opens_no_review_and_frees_its_manifest(shop, operator):
    execution = executions.start_execution(operator, shop.manifest, patch=shop.clone.patch(CLEARER))

    executions.cancel(operator, execution)

    assert settled(execution).state == "cancelled"
    assert branches(shop) == ["main"]
    assert shop.implement() != execution


def test_a_rejection_keeps_its_reason_and_cannot_be_released(shop, reviewer, operator):
    execution = shop.propose()
    url = reverse("delivery:reject", args=["shop", execution.public_id])

    assert signed_in(operator).post(url, {"reason": "No."}).status_code == 403
    page = signed_in(reviewer).post(url, {"reason": "It shouts."}, follow=True).text

    assert "It shouts." in page
    with refused("not_in_review"):
        shop.release(settled(execution))


@pytest.mark.parametrize(
    "contract", [{"preview": {"command": f'{PYTHON} -m http.server -b "$HOST" "$PORT"'}}]
)
def test_a_preview_serves_the_reviewed_head_until_the_review_ends(
    shop, reviewer, django_capture_on_commit_callbacks
):
    execution = shop.propose()
    reviewed = execution.current_round

    assert execution.state == "preview_ready"
    assert reviewed.preview_url.startswith("http://localhost:")
    assert "Buy now" in httpx.get(f"{reviewed.preview_url}src/cart.js").text
    with django_capture_on_commit_callbacks(execute=True):
        executions.reject(reviewer, execution, "It shouts.")
    assert not previews.is_running(reviewed.preview_folder)


@pytest.mark.parametrize("contract", [{"preview": {"command": "echo no such server; false"}}])
@pytest.mark.slow
def test_a_change_whose_preview_fails_can_still_be_released(shop, reviewer):
    execution = shop.propose()

    assert "no such server" in signed_in(reviewer).get(execution.get_absolute_url()).text
    assert shop.release(execution).state == "released"


def test_the_page_polls_until_something_changes(shop, operator):
    execution = executions.start_execution(operator, shop.manifest, patch=shop.clone.patch(CLEARER))
    session, url = signed_in(operator), execution.get_absolute_url()
    poll = {
        "data": {"seen": session.get(url).context["review"].moment},
        "headers": {"HX-Request": "true"},
    }

    polling = "every 1s"
    assert polling in session.get(url, **poll).text
    settled(execution)
    assert session.get(url, **poll)["HX-Refresh"] == "true"
    assert polling not in session.get(url).text


def test_the_list_of_reviews_takes_a_fixed_number_of_queries(
    shop, operator, django_assert_num_queries
):
    for _ in range(3):
        executions.cancel(operator, executions.start_execution(operator, shop.manifest, patch="x"))
    session = signed_in(operator)

    with django_assert_num_queries(9):
        assert session.get("/t/shop/reviews/").text.count("Cancelled") == 3


def test_the_page_says_what_commands_with_no_sandbox_could_read(shop, operator):
    execution = executions.start_execution(operator, shop.manifest, patch="unused")
    for workflow, exposed in [("", "Darwin's files"), ("https://forge.example/1", "job holds")]:
        execution.current_round.amend(sandboxed=False, workflow_url=workflow)
        assert exposed in html.unescape(page_of(execution, operator))
