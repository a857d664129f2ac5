from django.conf import settings
from django.db import models
from django.db.models import Q

from darwin_site.records import Record
from mutations.delivery.models import Execution
from mutations.targets.models import Target


class Kind(models.TextChoices):
    ALERT = "alert", "A task falls, or a costly friction appears"
    REGRESSION = "regression", "A change regresses"
    VERDICT = "verdict", "A verdict arrives"
    REVIEW = "review", "A review waits"
    FAILURE = "failure", "A change fails"
    SILENCE = "silence", "Events stop"
    RETURN = "return", "A friction comes back"
    FRICTION = "friction", "A friction that somebody sent"
    DIGEST = "digest", "The weekly digest is ready"
    TEST = "test", "A test"


_SENT_BY_HAND = (Kind.FRICTION, Kind.TEST)
CHOSEN_KINDS = [(kind.value, kind.label) for kind in Kind if kind not in _SENT_BY_HAND]


class Subscription(Record):
    """The emails that one person has chosen for one target."""

    target = models.ForeignKey(Target, on_delete=models.CASCADE, related_name="subscriptions")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.PROTECT, related_name="+")
    kinds = models.JSONField(default=list, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["target", "user"], name="one_subscription")]

    def __str__(self) -> str:
        return f"Emails to {self.user}"


class Webhook(Record):
    """Its address is a credential, so it goes by its label."""

    target = models.ForeignKey(Target, on_delete=models.CASCADE, related_name="webhooks")
    label = models.CharField(max_length=80)
    encrypted_url = models.TextField(editable=False)
    kinds = models.JSONField(default=list)

    class Meta:
        ordering = ["label"]
        constraints = [models.UniqueConstraint(fields=["target", "label"], name="one_webhook")]

    def __str__(self) -> str:
        return self.label

    @property
    def kind_labels(self) -> list[str]:
        return [label for kind, label in CHOSEN_KINDS if kind in self.kinds]


class Notice(Record):
    """Something that happened. It is recorded once, even if nobody wanted to hear of it."""

    target = models.ForeignKey(Target, on_delete=models.CASCADE, related_name="notices")
    kind = models.CharField(max_length=12, choices=Kind)
    key = models.CharField(max_length=80, help_text="The same occasion has the same key.")
    title = models.CharField(max_length=400)
    body = models.TextField()
    link_label = models.CharField(max_length=80)
    path = models.CharField(max_length=200)

    class Meta:
        ordering = ["-pk"]
        constraints = [models.UniqueConstraint(fields=["target", "key"], name="one_notice")]

    def __str__(self) -> str:
        return self.title


class NoticeStatus(models.TextChoices):
    WAITING = "waiting"
    SENT = "sent"
    FAILED = "failed"


class Delivery(Record):
    """One notice's way to one person or one webhook."""

    notice = models.ForeignKey(Notice, on_delete=models.CASCADE, related_name="deliveries")
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, on_delete=models.PROTECT, related_name="+"
    )
    webhook = models.ForeignKey(
        Webhook, null=True, on_delete=models.CASCADE, related_name="deliveries"
    )
    status = models.CharField(max_length=8, choices=NoticeStatus, default=NoticeStatus.WAITING)
    attempts = models.PositiveSmallIntegerField(default=0)
    problem = models.CharField(max_length=500, blank=True, help_text="Of the last attempt.")

    class Meta:
        ordering = ["-pk"]
        verbose_name_plural = "deliveries"
        constraints = [
            models.CheckConstraint(
                condition=Q(user__isnull=True) ^ Q(webhook__isnull=True),
                name="delivery_has_one_recipient",
            )
        ]

    def __str__(self) -> str:
        return f"Email to {self.user}" if self.user_id else f"Webhook {self.webhook}"


class KeptRegression(Record):
    """A reviewer has seen that a change regressed, and keeps it all the same."""

    execution = models.OneToOneField(
        Execution, on_delete=models.CASCADE, related_name="kept_regression"
    )
    kept_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, on_delete=models.PROTECT, related_name="+"
    )

    def __str__(self) -> str:
        return f"Kept: {self.execution}"
