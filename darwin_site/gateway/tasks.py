"""Trying a profile in the background."""

from django.urls import reverse

from darwin_site.access.actors import Actor, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.gateway import trial
from darwin_site.gateway.models import ModelProfile
from darwin_site.jobs.engine import JobRun, job
from darwin_site.jobs.models import Job, Queue


def start_trial(actor: Actor, profile: ModelProfile) -> Job:
    require(actor, Role.ADMIN, "try a model")
    with audit.atomic():
        audit.record(actor, "modelprofile.tried", profile)
        return try_profile.enqueue(
            actor,
            key=_key(profile),
            title=f"Trying {profile}",
            profile=profile.public_id,
        )


def last_trial(profile: ModelProfile) -> Job | None:
    return Job.objects.newest(_key(profile))


def _key(profile: ModelProfile) -> str:
    return f"trial:{profile.public_id}"


@job("gateway.try_profile", queue=Queue.LONG, repeatable=False, stoppable=True)
def try_profile(run: JobRun, *, profile: str) -> str:
    chosen = ModelProfile.objects.get(public_id=profile)
    run.progress("Waiting for the model")
    trial.run(run.actor, chosen)
    return reverse("admin:gateway_modelprofile_change", args=[chosen.pk])
