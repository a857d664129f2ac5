"""A real row of each kind that an address can name, with markup and secrets in them.

No runner and no browser is started: what they would have produced is written directly.
"""

import io
import json
from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.apps import apps
from django.utils import timezone

from darwin_site.access import services
from darwin_site.access.actors import System
from darwin_site.access.models import Authenticator, Identity
from darwin_site.access.roles import Role
from darwin_site.gateway.models import ModelProfile
from darwin_site.jobs.models import Job
from darwin_site.lib.encryption import encrypt
from harness import trace
from harness.models import Run, Skill
from harness.services import approvals, fixtures, skills
from harness.services.credentials import set_secret
from harness.skills.portable.redaction import Redactor
from learning.models import Task
from learning.stories.services import store_story
from mutations.alerts.models import Watch
from mutations.delivery.actions.models import CallbackSecret
from mutations.delivery.services.previews import set_bypass
from mutations.delivery.states import State
from mutations.genome.models import Outcome
from mutations.memory.models import Allowance, Memory
from mutations.notices.models import Webhook
from mutations.observations.sources.services import uploads
from mutations.observations.tasks import last_build, start_build
from mutations.portfolio.services import write_mutation
from mutations.portfolio.tasks import prepare_fix
from mutations.targets.models import Target
from mutations.targets.services import add_target
from tests.genome.history import Shop
from tests.intake import support as intake
from tests.learning.stories.support import (
    story_of,
    teacher,  # noqa: F401
)
from tests.support.events import stored_journeys
from tests.support.harness import EXAMPLE, EXAMPLE_PAGE, approved_run, mock_run
from tests.support.http import serving
from tests.support.portfolio import draft_for, make_manifest
from tests.support.vault import put
from vault.answers.services import ask
from vault.evaluation.models import Evaluation
from vault.models import Domain
from vault.retrieval.services import add_synonyms

CLI = System.COMMAND_LINE
MARKUP = "<injected>"
SECRET = "what-nobody-may-see"
CIPHERTEXT = "gAAAAA"
"""How every Fernet token begins."""


@pytest.fixture
def shared_ids(db, settings, tmp_path, teacher):  # noqa: F811
    """Of the rows that belong to no target."""
    settings.STORY_LEARNING_ENABLED = True
    settings.HARNESS_ROOT = tmp_path / "harness"
    task = Task.objects.create(name="triage", output_schema={"type": "string"})
    exchange = task.lanes.create().exchanges.create(
        input=MARKUP, teacher_output="billing", source="remote", reason="taught"
    )
    story = store_story(CLI, story_of("paid", story_id="order-1"), now=timezone.now()).story
    person = services.add_user(CLI, "colleague", Role.VIEWER)
    services.deactivate(CLI, former := services.add_user(CLI, "former", Role.VIEWER))
    Identity.objects.create(user=former, issuer="https://login.example", subject=MARKUP)
    services.create_token(CLI, person, MARKUP)
    Authenticator.objects.create(user=person, encrypted_secret=encrypt(SECRET), last_step=0)
    rows = {
        "person": person,
        "former": former,
        "token": person.tokens.get(),
        "profile": ModelProfile.objects.create(name=MARKUP, encrypted_api_key=encrypt(SECRET)),
        "document": put("hr", "leave", f"# {MARKUP}\n\nLeave is 25 days a year."),
        "synonyms": add_synonyms(CLI, "leave, holiday"),
        "evaluation": Evaluation.objects.create(suite=MARKUP, subject=MARKUP, found=[]),
        "secret": set_secret(CLI, "PASSWORD", SECRET),
        "interview": intake.confirmed(),
        "exchange": exchange,
        "story": story,
    }
    return {name: row.public_id for name, row in rows.items()} | {
        "file": fixtures.add(CLI, io.BytesIO(b"A logo"), "logo.png"),
        "spare_file": fixtures.add(CLI, io.BytesIO(b"A photo"), "photo.png"),
        "terms": json.dumps(EXAMPLE),
        "page": json.dumps(EXAMPLE_PAGE),
    }


@pytest.fixture
def ids(shared_ids, tmp_path):
    with target_with_rows("shop", tmp_path) as own:
        yield shared_ids | own


@contextmanager
def target_with_rows(slug, folder):
    """Gives the ids of its rows. It has something for each list and each part of the home page."""
    with serving(lambda request: (200, {}, b"<h1>Open</h1>")) as site:
        target = add_target(CLI, slug, production_url=site)
        shop = Shop(target, folder / slug)
        released = shop.measured_change(f"Name the button of {slug}", participants=3)
        Outcome.objects.filter(execution=released).update(status="measured", verdict="regressed")
        pack, execution = released.manifest.analysis.pack, _in_review(shop)
        write_mutation(CLI, pack, draft_for(pack, title=MARKUP))
        harness = _harness_rows(target)
        trial = released.trials.create(place="production", status="broken", commit="a", url=site)
        trial.comparisons.create(skill=harness["skill"], after=harness["replay"])
        rows = {
            **harness,
            **_settings_rows(target),
            **_watched_rows(target),
            "pack": pack,
            "comment": target.frictions.first().history.create(kind="commented", text=MARKUP),
            "analysis": execution.manifest.analysis,
            "manifest": make_manifest(target, pack, title=f"Approved for {slug}"),
            "execution": execution,
            "released": released,
            "experiment": target.experiments.create(key=f"flag-{slug}", task="buy", share=50),
            "trial": trial,
            "record": Memory.objects.get(execution=released).document,
            "upload": uploads.keep(CLI, target, "events.csv", 7, [b"a,b\n1,2"]),
            "import": target.imports.create(name=MARKUP, fingerprint="a"),
            "job": last_build(start_build(CLI, target, None, None)),
            "preparing": prepare_fix.enqueue(
                CLI,
                on=target,
                key=f"fix:{slug}",
                title="Building the evidence pack",
                friction=pack.outline.signals[0].id,
                evidence_class="measured",
            ),
        }
        _postpone_jobs()
        yield {name: row.public_id for name, row in rows.items()} | {
            "slug": slug,
            "skill": harness["skill"].slug,
            "record_id": rows["record"].doc_id,
            "version": pack.app_version,
            "other": shop.version,
            "signal": pack.outline.signals[0].id,
            "task": target.study.tasks[0].id,
            "journey": stored_journeys(target)[0],
        }


def own_ids(user):
    """Of the rows that only `user` can reach."""
    services.create_token(user, user, "spare")
    job = Job.objects.create(
        name="gateway.try_profile",
        key=user.public_id,
        started_by=user,
        is_private=True,
    )
    _postpone_jobs()
    return {
        "own_token": user.tokens.first().public_id,
        "own_job": job.public_id,
        "own_conversation": ask(user, "How long is leave?").session_id,
        "own_upload": Domain.objects.get(slug="hr").uploads.create(uploader=user).public_id,
    }


def _postpone_jobs():
    """They stay queued, though making another target's rows runs whatever is due."""
    Job.objects.active().update(run_after=timezone.now() + timedelta(days=1))


def _in_review(shop):
    manifest = make_manifest(shop.target, title=f"Clarify the cart of {shop.target}")
    execution = shop.target.executions.create(
        manifest=manifest, state=State.PREVIEW_READY, round_number=1
    )
    files = {"src/cart.js": MARKUP}
    execution.rounds.create(
        number=1,
        implementer="patch",
        patch=shop.clone.patch(files),
        files=[{"path": "src/cart.js", "added": 1, "removed": 1}],
        base_sha=shop.clone.head,
        head_sha=shop.clone.commit(files, branch=execution.branch),
        ended_at=timezone.now(),
        opened_at=timezone.now(),
    )
    return execution


def _settings_rows(target):
    sealed = encrypt(SECRET)
    Target.objects.filter(pk=target.pk).update(name=f"{target} {MARKUP}", encrypted_token=sealed)
    CallbackSecret.objects.create(repository=target.repository.lower(), encrypted_value=sealed)
    set_bypass(CLI, target, host="preview.example", header="Bypass", value=SECRET)
    notes = put("plans", f"{target.slug}-plans", "We plan a wider cart.")
    return {
        "variable": target.variables.create(purpose="validation", name="A", encrypted_value=sealed),
        "webhook": Webhook.objects.create(target=target, label=MARKUP, encrypted_url=sealed),
        "allowance": Allowance.objects.create(target=target, document=notes),
    }


def _watched_rows(target):
    now, friction = timezone.now(), {"id": "FR-0", "sentence": MARKUP}
    rates = {"before": [60, 100], "after": [15, 100], "suspects": [MARKUP], "previous": MARKUP}
    words = {"step": MARKUP, "friction": friction, "commits": [{"sha": "a", "subject": MARKUP}]}
    task, today = target.study.tasks[0].id, now.date().isoformat()
    outlook = {"evidence_class": "measured", "since": today, "until": today, "sessions": 1}
    outlook |= {"tasks": [{"id": task, "now": [1, 2]}], "frictions": [friction]}
    Watch.objects.create(target=target, checked_at=now, outlook_data=outlook)
    return {
        "alert": target.alerts.create(
            kind="task_fall",
            task=task,
            friction_key="FR-0",
            began_at=now,
            finding_data=rates | words,
        ),
        "digest": target.digests.create(monday=today, week_data=outlook),
    }


def _harness_rows(target):
    """Skills are signed in mock runs, whose rows then stand for live ones."""
    site, now = target.production_url, timezone.now()
    terms = {
        "id": f"{target.slug}-opens",
        "goal": MARKUP,
        "preconditions": [{"kind": "start_url", "value": f"{site}/"}],
        "steps": [{"name": "Open", "action_kind": "click"}],
        "postconditions": [{"kind": "text_contains", "value": "Open"}],
    }
    made = [mock_run(terms, {"url": site, "text": "Open"}).pk for _ in ("promoted", "staged")]
    Run.objects.filter(pk__in=made).update(origins=[site])
    Skill.objects.filter(run__in=made).update(simulated=False)
    skill = skills.promote(CLI, Skill.objects.get(run=made[0]), origins=[site], now=now)
    run = approved_run(terms)
    program = json.dumps(skills.read_program(skill).to_json())
    skill.replays.create(base_url=site)
    return {
        "contract": skill.contract,
        "approval": approvals.request_approval(CLI, skill.contract),
        "granted": run.approval,
        "run": run,
        "converged": skill.run,
        "attempt": _photographed(run.attempts.create(number=1, kind="discovery")),
        "skill": skill,
        "replay": _photographed(
            skill.replays.create(base_url=site, status="broken", healed_program=program)
        ),
    }


def _photographed(row):
    writer = trace.TraceWriter(row.folder, Redactor({}))
    writer.add_screenshot(1, b"\xff\xd8 a screenshot")
    row.trace_hash = writer.head
    row.save()
    return row


def rows_with_secrets():
    for model in apps.get_models():
        if any(field.name.startswith("encrypted_") for field in model._meta.fields):
            yield from model.objects.all()
