"""Recording a notice for its recipients, choosing who they are, and keeping a regression."""

from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.urls import reverse

from darwin_site.access.actors import Actor, System, person, require, sees
from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from darwin_site.lib.encryption import encrypt
from darwin_site.lib.wording import one_line
from darwin_site.records import new_public_id
from mutations.delivery.models import Execution
from mutations.genome.models import Outcome
from mutations.notices import rules, transports
from mutations.notices.models import Delivery, KeptRegression, Kind, Notice, Webhook
from mutations.targets.access import restrict
from mutations.targets.models import Target

MAX_WEBHOOKS = 10
TESTS_AN_HOUR = 10


def default_kinds(user: User) -> list[str]:
    """Until they choose, people hear of what their role can act on."""
    roles = {Kind.ALERT: Role.OPERATOR, Kind.DIGEST: Role.OPERATOR, Kind.REGRESSION: Role.REVIEWER}
    return [kind.value for kind, role in roles.items() if user.has_role(role)]


@transaction.atomic
def announce(
    target: Target, kind: Kind, key: str, *, title: str, body: str, link_label: str, path: str
) -> None:
    """Tell everybody who has asked, unless the occasion that `key` names has been announced."""
    words = {
        "title": one_line(f"{target}: {title}", rules.MAX_TITLE),
        "body": one_line(body, rules.MAX_BODY),
    }
    notice, is_new = target.notices.get_or_create(
        key=_key(kind, key),
        defaults={"kind": kind, "link_label": link_label, "path": path, **words},
    )
    if is_new:
        for recipient in _recipients(target, kind):
            queue(notice, recipient)


def reword(target: Target, kind: Kind, key: str, *, body: str, link_label: str, path: str) -> None:
    """For an occasion that has been overtaken. Nobody is told again."""
    target.notices.filter(key=_key(kind, key)).update(body=body, link_label=link_label, path=path)


def queue(notice: Notice, recipient: User | Webhook) -> Delivery:
    from mutations.notices.tasks import deliver

    field = "user" if isinstance(recipient, User) else "webhook"
    delivery = notice.deliveries.create(**{field: recipient})
    deliver.enqueue(
        System.DARWIN,
        on=notice.target,
        key=delivery_key(delivery),
        title=f"Sending “{notice}”",
        delivery_id=delivery.public_id,
    )
    return delivery


def delivery_key(delivery: Delivery) -> str:
    return f"notice:{delivery.public_id}"


def _key(kind: Kind, occasion: str) -> str:
    return f"{kind}:{occasion}"


def _recipients(target: Target, kind: Kind) -> Iterator[User | Webhook]:
    wanted_by = {kind, Kind.VERDICT} if kind is Kind.REGRESSION else {kind}
    yield from (webhook for webhook in target.webhooks.all() if wanted_by & {*webhook.kinds})
    if settings.DARWIN_SENDS_EMAIL:
        chosen = dict(target.subscriptions.values_list("user", "kinds"))
        for user in User.objects.exclude(email="").prefetch_related("groups"):
            if wanted_by & {*chosen.get(user.pk, default_kinds(user))} and may_hear(user, target):
                yield user


def may_hear(user: User, target: Target) -> bool:
    return user.has_role(Role.VIEWER) and sees(user, target)


def kinds_of(user: User, target: Target) -> list[str]:
    chosen = target.subscriptions.filter(user=user).first()
    return chosen.kinds if chosen else default_kinds(user)


def choose_emails(user: User, target: Target, *, kinds: Collection[str]) -> None:
    require(user, Role.VIEWER, "get a target's notices", on=target)
    with audit.atomic():
        target.subscriptions.update_or_create(user=user, defaults={"kinds": sorted(kinds)})
        audit.record(user, "emails.chosen", target, kinds=sorted(kinds))


def add_webhook(
    actor: Actor, target: Target, *, label: str, url: str, kinds: Collection[str]
) -> Webhook:
    require(actor, Role.ADMIN, "add a webhook")
    with audit.atomic():
        webhook, is_new = target.webhooks.get_or_create(
            label=label, defaults={"encrypted_url": encrypt(url), "kinds": sorted(kinds)}
        )
        if not is_new:
            raise Refusal("label_taken", "A webhook has that name. Remove it, or choose another.")
        if target.webhooks.count() > MAX_WEBHOOKS:
            raise Refusal("too_many_webhooks", f"A target may have {MAX_WEBHOOKS} webhooks.")
        audit.record(actor, "webhook.added", webhook, target=target.slug, kinds=sorted(kinds))
    return webhook


def remove_webhook(actor: Actor, webhook: Webhook) -> None:
    require(actor, Role.ADMIN, "remove a webhook")
    with audit.atomic():
        audit.record(actor, "webhook.removed", webhook, target=webhook.target.slug)
        webhook.delete()


def email_blocker(user: User) -> str:
    if not settings.DARWIN_SENDS_EMAIL:
        return transports.NO_EMAIL
    return "" if user.email else "Give your address first, on your account page."


def send_test_email(user: User, target: Target, *, now: datetime) -> Delivery:
    require(user, Role.VIEWER, "get a target's notices", on=target)
    if reason := email_blocker(user):
        raise Refusal("cannot_email", reason)
    return _send_test(user, target, user, now)


def send_test_message(actor: Actor, webhook: Webhook, *, now: datetime) -> Delivery:
    require(actor, Role.ADMIN, "test a webhook")
    return _send_test(actor, webhook.target, webhook, now)


def _send_test(actor: Actor, target: Target, recipient: User | Webhook, now: datetime) -> Delivery:
    tests = Delivery.objects.filter(notice__kind=Kind.TEST, created_at__gt=now - timedelta(hours=1))
    theirs = (
        tests.filter(user=recipient)
        if isinstance(recipient, User)
        else tests.filter(webhook=recipient)
    )
    with audit.atomic():
        if theirs.count() >= TESTS_AN_HOUR:
            raise Refusal("too_many_tests", f"Darwin sends {TESTS_AN_HOUR} tests an hour to each.")
        notice = target.notices.create(
            kind=Kind.TEST,
            key=f"{Kind.TEST}:{new_public_id()}",
            title=f"{target}: a test from Darwin",
            body="Notices about this target can reach you here.",
            link_label="Choose notices",
            path=reverse("notices:settings", args=[target.slug]),
        )
        audit.record(actor, "notice.tested", recipient, target=target.slug)
        return queue(notice, recipient)


def undecided(actor: Actor, target: Target | None = None) -> QuerySet[Outcome]:
    """Of one target, or of all theirs. A released rollback or a new verdict ends one too."""
    found = Outcome.objects.standing().filter(verdict="regressed", execution__kept_regression=None)
    found = restrict(found, actor, "execution__target")
    found = found.select_related("execution__target", "execution__manifest")
    return found.filter(execution__target=target) if target else found


def keep(actor: Actor, execution: Execution) -> None:
    """Genome goes on showing the verdict. Only the warning above the pages ends."""
    require(actor, Role.REVIEWER, "keep a change that regressed", on=execution.target)
    if not execution.outcomes.standing().filter(verdict="regressed").exists():
        raise Refusal("not_regressed", "This change's outcome is not a regression now.")
    with audit.atomic():
        _, is_new = KeptRegression.objects.get_or_create(
            execution=execution, defaults={"kept_by": person(actor)}
        )
        if is_new:
            audit.record(actor, "regression.kept", execution)
