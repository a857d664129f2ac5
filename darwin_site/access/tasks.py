"""Emailing a one-time link, and forgetting what has expired."""

from collections.abc import Collection
from datetime import timedelta

from django.contrib.sessions.backends.db import SessionStore

from darwin_site.access import emails, services, throttling
from darwin_site.access.actors import Actor
from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from darwin_site.jobs.engine import JobRun, job, periodic
from darwin_site.jobs.models import Job


def invite(
    actor: Actor,
    username: str,
    role: Role,
    *,
    email: str,
    by_email: bool,
    targets: Collection[str] | None = None,
) -> tuple[User, str | None]:
    """The new person, and their link unless it goes by email."""
    with audit.atomic():
        user = services.add_user(actor, username, role, email=email, targets=targets)
        return user, give_link(actor, user, by_email=by_email)


def give_link(actor: Actor, user: User, *, by_email: bool) -> str | None:
    if by_email and (problem := services.email_blocker(user)):
        raise Refusal("no_email", problem)
    with audit.atomic():
        link = services.password_link(actor, user)
        if not by_email:
            return link
        email_link.enqueue(
            actor,
            key=_key(user),
            title="Emailing a link to choose a password",
            user_id=user.public_id,
            epoch=user.link_epoch,
        )
    return None


def email_job(user: User) -> Job | None:
    """The job that sends the link which is now valid."""
    return Job.objects.newest(_key(user))


def _key(user: User) -> str:
    return f"link:{user.public_id}:{user.link_epoch}"


@job("access.email_link", private=True)
def email_link(run: JobRun, *, user_id: str, epoch: int) -> None:
    user = User.objects.filter(public_id=user_id, link_epoch=epoch).first()
    if user:  # or it was used, replaced or ended meanwhile
        services.send_link(run.actor, user)


@job("access.email_confirmation", private=True)
def email_confirmation(run: JobRun, *, user_id: str) -> None:
    if user := User.objects.filter(public_id=user_id).exclude(pending_email="").first():
        emails.send_confirmation(user)


@job("access.email_old_address", private=True)
def email_old_address(run: JobRun, *, old: str, new: str) -> None:
    emails.tell_old_address(run.actor, old, new)


@periodic("access.forget_expired", every=timedelta(minutes=15))
def forget_expired() -> None:
    SessionStore.clear_expired()
    throttling.forget_old_failures()
