"""A person's own address. Links that choose a password go there, so a new one must be confirmed."""

from datetime import datetime, timedelta

from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.db.models import QuerySet
from django.urls import reverse

from darwin_site.access import services
from darwin_site.access.actors import Actor
from darwin_site.access.models import User
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from darwin_site.jobs.models import Job
from darwin_site.lib.addresses import dashboard_url

MAX_REQUESTS_AN_HOUR = 5


class _Tokens(PasswordResetTokenGenerator):
    key_salt = "darwin.email"

    def _make_hash_value(self, user: AbstractBaseUser, timestamp: int) -> str:
        assert isinstance(user, User)
        return f"{user.pk}:{user.link_epoch}:{timestamp}:{user.pending_email}"


def blocker(user: User) -> str:
    if user.uses_sso:
        return "Your provider sets it at each sign-in."
    if not settings.DARWIN_SENDS_EMAIL:
        return "Confirming it needs a mail server. Until EMAIL_URL is set, an admin can change it."
    return ""


def requests_of(user: User) -> QuerySet[Job]:
    return Job.objects.filter(key__startswith=f"address:{user.public_id}:").order_by("-pk")


def ask_to_change(user: User, address: str, *, now: datetime) -> None:
    """The present address stays until the new one is confirmed. Giving up one needs no link."""
    from darwin_site.access import tasks

    if problem := blocker(user):
        raise Refusal("no_email_change", problem)
    with audit.atomic():
        user = User.objects.select_for_update(no_key=True).get(pk=user.pk)
        if user.email and address != user.email:
            # A job of its own, since the old mailbox may be gone and the link must still go out.
            tasks.email_old_address.enqueue(
                user,
                key=f"old-address:{user.public_id}:{now.timestamp()}",
                title="Telling an address that it is being replaced",
                old=user.email,
                new=address,
            )
        if address in ("", user.email):
            _set(user, address)
            return
        recent = requests_of(user).filter(created_at__gt=now - timedelta(hours=1))
        if recent.count() >= MAX_REQUESTS_AN_HOUR:
            raise Refusal(
                "too_many_requests", f"You may ask {MAX_REQUESTS_AN_HOUR} times an hour. Try later."
            )
        User.objects.filter(pk=user.pk).update(pending_email=address)
        tasks.email_confirmation.enqueue(
            user,
            key=f"address:{user.public_id}:{now.timestamp()}",
            title="Emailing a link to confirm an address",
            user_id=user.public_id,
        )
        audit.record(user, "user.email_asked", user)


def send_confirmation(user: User) -> None:
    link = dashboard_url(reverse("access:confirm_email", args=[_Tokens().make_token(user)]))
    context = {"person": user, "link": link}
    subject = "Confirm your address for Darwin"
    services.send(user.pending_email, subject, "access/confirm_email.txt", context)


def tell_old_address(actor: Actor, old: str, new: str) -> None:
    subject = "Your address for Darwin is being changed"
    services.send(old, subject, "access/old_email.txt", {"person": actor, "new": new})


def check_link(user: User, token: str) -> None:
    if not (user.pending_email and _Tokens().check_token(user, token)):
        raise Refusal(
            "link_invalid",
            "This link is used, too old or somebody else's. Ask for another on your account page.",
        )


def confirm(user: User, token: str) -> None:
    with audit.atomic():
        user = User.objects.select_for_update(no_key=True).get(pk=user.pk)
        check_link(user, token)
        _set(user, user.pending_email)


def _set(user: User, address: str) -> None:
    if address != user.email:
        services.end_links(user)  # one may have gone to the old address
    if address != user.email or user.pending_email:
        User.objects.filter(pk=user.pk).update(email=address, pending_email="")
        audit.record(user, "user.email_set", user)
