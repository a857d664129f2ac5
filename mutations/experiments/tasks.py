from datetime import timedelta

from django.utils import timezone

from darwin_site.access.actors import Actor, System
from darwin_site.jobs.engine import JobRun, RunAgain, job, periodic
from darwin_site.jobs.models import Job, Queue
from mutations.experiments import services
from mutations.experiments.models import Experiment, State
from mutations.observations.tasks import summary_now

LOOK_EVERY = timedelta(minutes=5)
RETRY_AFTER = timedelta(hours=1)


@periodic("experiments.watch", every=LOOK_EVERY)
def watch() -> None:
    now = timezone.now()
    services.sweep(now)
    unsettled = Experiment.objects.filter(state__in=[State.RUNNING, State.STOPPED])
    for experiment in unsettled.select_related("target").defer("result"):
        if experiment.wants_a_look:
            last = experiment.last_job
            if not (last and last.error_code and now - last.created_at < RETRY_AFTER):
                enqueue_review(System.DARWIN, experiment)


@job("experiments.review")
def review(run: JobRun, *, experiment_id: str) -> None:
    """Not in the long queue, where an import or a build could keep harm from being seen."""
    if not (experiment := Experiment.objects.filter(public_id=experiment_id).first()):
        return  # Its change was dropped.
    now = timezone.now()
    summary, summarising = summary_now(experiment.target.study, "real_user", now=now)
    if not summary and summarising and summarising.is_active:
        raise RunAgain(timedelta(seconds=30), "Waiting for the events to be summarised")
    services.review(experiment, now=now)


@job("experiments.clean_up", queue=Queue.LONG)
def clean_up(run: JobRun, *, experiment_id: str) -> None:
    experiment = Experiment.objects.get(public_id=experiment_id)
    if experiment.wants_a_clean_up:
        services.prepare_clean_up(run.actor, experiment, now=timezone.now())


def enqueue_review(actor: Actor, experiment: Experiment) -> Job:
    return review.enqueue(
        actor,
        on=experiment.target,
        key=experiment.job_key("look"),
        title=f"Looking at the experiment {experiment}",
        experiment_id=experiment.public_id,
    )


def enqueue_clean_up(actor: Actor, experiment: Experiment) -> Job:
    return clean_up.enqueue(
        actor,
        on=experiment.target,
        key=experiment.job_key("clean-up"),
        title=f"Preparing the clean-up of {experiment}",
        experiment_id=experiment.public_id,
    )
