"""What is worth telling people, and in which words."""

from datetime import datetime, timedelta

from django.urls import reverse
from django.utils.timesince import timesince

from darwin_site.lib.wording import one_line
from darwin_site.records import new_public_id
from mutations.alerts.models import Alert, Digest
from mutations.delivery.models import Execution
from mutations.experiments.models import Cause, Experiment
from mutations.frictions.models import Friction
from mutations.genome.models import Outcome, OutcomeStatus
from mutations.notices import rules
from mutations.notices.models import Kind, Webhook
from mutations.notices.services import announce, delivery_key, queue, reword
from mutations.observations.queries.events import live_traffic
from mutations.observations.queries.versions import Versions
from mutations.observations.rules.events import from_ms, to_ms
from mutations.targets.models import Target

COMMITS_NAMED = 3


def alert_raised(alert: Alert) -> None:
    found, cause = alert.finding, "No new version explains it."
    if found.suspects:
        near = ", or a version close to it" * (len(found.suspects) > 1)
        cause = f"It came with {Versions(alert.target).label(alert.app_version)}{near}."
    named = [f"{one.sha[:7]} {one_line(one.subject, 50)}".strip() for one in found.commits]
    more = " and others" * (len(named) > COMMITS_NAMED)
    commits = f"Commits: {'; '.join(named[:COMMITS_NAMED])}{more}." if named else ""
    friction = found.friction.sentence if found.friction else ""
    announce(
        alert.target,
        Kind.ALERT,
        alert.public_id,
        title=str(alert),
        body=" ".join([cause, alert.place, friction, commits, alert.figures]),
        link_label="See the alert",
        path=alert.get_absolute_url(),
    )


def digest_written(digest: Digest) -> None:
    announce(
        digest.target,
        Kind.DIGEST,
        digest.monday.isoformat(),
        title=f"the week of {digest.monday:%-d %B}",
        body=digest.week.summary,
        link_label="Read the digest",
        path=digest.get_absolute_url(),
    )


def outcome_stored(outcome: Outcome) -> None:
    """Each verdict is told once for a change, however often it is measured."""
    execution, numbers = outcome.execution, outcome.contents.fitness.numbers
    entry = reverse("genome:entry", args=[execution.target.slug, execution.public_id])
    if outcome.status == OutcomeStatus.ROLLED_BACK:
        # The admin shows old notices, and one may still be waiting for its next attempt.
        for kind in (Kind.REGRESSION, Kind.VERDICT):
            reword(
                execution.target,
                kind,
                execution.public_id,
                body="It has since been rolled back, so the outcome no longer holds.",
                link_label="See the outcome",
                path=entry,
            )
    if numbers is None or numbers.verdict == "inconclusive":
        return
    target = execution.target
    figures = f"{numbers.summary} {outcome.contents.caveat}".rstrip()
    if numbers.verdict == "regressed":
        announce(
            target,
            Kind.REGRESSION,
            execution.public_id,
            title=f"“{execution}” regressed",
            body=f"{figures} It stays live until a reviewer releases a rollback.",
            link_label="Prepare a rollback",
            path=execution.get_absolute_url(),
        )
    else:
        announce(
            target,
            Kind.VERDICT,
            execution.public_id,
            title=f"“{execution}” improved fitness",
            body=figures,
            link_label="See the outcome",
            path=entry,
        )


def experiment_ended(experiment: Experiment) -> None:
    """By Darwin's own finding. Whoever switches one off knows that they did."""
    if not (verdict := experiment.verdict):
        return
    if experiment.stop_cause == Cause.HARM:
        title = f"“{experiment.title}” did harm, and is switched off"
    else:
        title = f"the experiment “{experiment.title}” has its verdict: {verdict}"
    follows = " Its clean-up is being prepared for review." if experiment.execution_id else ""
    announce(
        experiment.target,
        Kind.REGRESSION if verdict == "regressed" else Kind.VERDICT,
        experiment.public_id,
        title=title,
        body=f"{experiment.finding} {experiment.get_serves_display()}.{follows}",
        link_label="See the experiment",
        path=experiment.get_absolute_url(),
    )


def review_waits(execution: Execution) -> None:
    announce(
        execution.target,
        Kind.REVIEW,
        _round(execution),
        title=f"“{execution}” waits for review",
        body="Its checks have passed. Nothing is merged until a reviewer releases it.",
        link_label="Review the change",
        path=execution.get_absolute_url(),
    )


def execution_failed(execution: Execution) -> None:
    announce(
        execution.target,
        Kind.FAILURE,
        _round(execution),
        title=f"“{execution}” failed",
        body=execution.problem.strip() or "Its page says why.",
        link_label="See what failed",
        path=execution.get_absolute_url(),
    )


def friction_returned(friction: Friction, title: str, figures: str) -> None:
    announce(
        friction.target,
        Kind.RETURN,
        f"{friction.public_id}:{friction.returned_at}",
        title=f"a friction has come back. {title}",
        body=figures,
        link_label="See the friction",
        path=friction.lasting_path,
    )


def friction_sent(webhook: Webhook, title: str, body: str, path: str) -> str:
    """To this one alone, whichever notices it has chosen. Gives the key of the job."""
    notice = webhook.target.notices.create(
        kind=Kind.FRICTION,
        key=f"{Kind.FRICTION}:{new_public_id()}",
        title=one_line(f"{webhook.target}: {title}", rules.MAX_TITLE),
        body=one_line(body, rules.MAX_BODY),
        link_label="See the friction",
        path=path,
    )
    return delivery_key(queue(notice, webhook))


def listen_for_silence(target: Target, now: datetime) -> None:
    """Imported history says nothing of whether the tracker works. Each silence is told once."""
    measured = target.study.cohorts.filter(source="real_user")
    if measured.filter(last_ms__gt=to_ms(now - rules.SHORTEST)).exists():
        return
    if not measured.filter(last_ms__gt=to_ms(now - rules.HISTORY)).exists():
        return
    if not (usual := live_traffic(target, to_ms(now), rules.HISTORY // timedelta(milliseconds=1))):
        return
    last = usual.last_ms
    if rules.has_stopped(now - from_ms(last), usual.hours, usual.sessions):
        announce(
            target,
            Kind.SILENCE,
            str(last),
            title="events have stopped",
            body=f"No measured event has arrived for {timesince(from_ms(last), now)}, which is "
            "longer than its usual lulls. Check that production still has the snippet.",
            link_label="Check the setup",
            path=reverse("targets:detail", args=[target.slug]),
        )


def _round(execution: Execution) -> str:
    return f"{execution.public_id}:{execution.round_number}"
