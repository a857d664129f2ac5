from decimal import Decimal
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import (
    MaxLengthValidator,
    MaxValueValidator,
    MinValueValidator,
    ProhibitNullCharactersValidator,
    RegexValidator,
)
from django.db import models
from django.utils import timezone

from darwin_site.gateway.models import ModelProfile, Provider
from darwin_site.records import Record
from learning.fields import ExactJSONField
from learning.rules.policy import Phase, PhaseState, Reason, Thresholds
from learning.rules.prompts import MaskedRequest
from learning.validators import validate_schema, validate_target, validate_thresholds

NANODOLLAR = Decimal("1e-9")
"""Money is counted in whole units, since SQLite would add decimals as floats."""

MAX_INSTRUCTIONS = 20_000

STUDENT_FORMAT = 1
"""Of the weights, and of the features and embeddings that they apply to. No other is served."""

PHASES = [(phase.value, phase.replace("_", " ")) for phase in Phase]
REASONS = [(reason.value, reason.replace("_", " ")) for reason in Reason]


class StudentKind(models.TextChoices):
    LINEAR = "linear", "Linear model, for labels"
    OLLAMA = "ollama", "Ollama with the nearest examples, for free text"


class EvaluatorKind(models.TextChoices):
    EXACT = "exact", "Exact match"
    STRUCTURED = "structured", "Structured match"
    SEMANTIC = "semantic", "Semantic similarity"


class AnswerSource(models.TextChoices):
    LOCAL = "local"
    REMOTE = "remote"


def _budget(period: str) -> "models.DecimalField[Any, Decimal | None]":
    return models.DecimalField(
        max_digits=12,
        decimal_places=4,
        null=True,
        blank=True,
        validators=[MinValueValidator(0)],
        help_text=f"US dollars for the teacher in one {period} (UTC). Empty means no limit.",
    )


class Task(Record):
    """One recurring job for a model."""

    name = models.CharField(
        max_length=64,
        unique=True,
        validators=[
            RegexValidator(r"\A[A-Za-z0-9][A-Za-z0-9_-]*\Z", "Use letters, digits, - and _.")
        ],
        help_text="What an application sends as task_name, or as model.",
    )
    instructions = models.TextField(
        max_length=MAX_INSTRUCTIONS,
        blank=True,
        validators=[ProhibitNullCharactersValidator(), MaxLengthValidator(MAX_INSTRUCTIONS)],
        help_text="What the teacher is told to do with an input.",
    )
    output_schema = ExactJSONField(
        validators=[validate_schema], help_text="The JSON Schema of an answer."
    )
    teacher = models.ForeignKey(
        ModelProfile,
        null=True,
        blank=True,
        on_delete=models.PROTECT,
        related_name="+",
        help_text="Empty means the default profile.",
    )
    student_kind = models.CharField(
        "student", max_length=10, choices=StudentKind, default=StudentKind.LINEAR
    )
    student_profile = models.ForeignKey(
        ModelProfile,
        null=True,
        blank=True,
        on_delete=models.PROTECT,
        related_name="+",
        limit_choices_to={"provider": Provider.OLLAMA},
        help_text="The Ollama model, for a student of that kind.",
    )
    evaluator = models.CharField(max_length=10, choices=EvaluatorKind, default=EvaluatorKind.EXACT)
    quality_target = models.FloatField(
        default=0.97,
        validators=[validate_target],
        help_text="The share of all answers that should match the teacher's. A higher one hands "
        "more requests to the teacher.",
    )
    thresholds = ExactJSONField(
        default=dict,
        blank=True,
        validators=[validate_thresholds],
        help_text='Only those that differ from the usual, such as {"graduate": 0.9}.',
    )
    daily_budget = _budget("day")
    monthly_budget = _budget("calendar month")
    traffic_days = models.PositiveSmallIntegerField(
        default=30,
        validators=[MinValueValidator(1), MaxValueValidator(3_650)],
        help_text="How long to keep requests that the student answered alone.",
    )
    example_days = models.PositiveSmallIntegerField(
        null=True,
        blank=True,
        validators=[MinValueValidator(1), MaxValueValidator(3_650)],
        help_text="How long to keep the teacher's answers and corrections. Empty means for ever.",
    )
    is_synthetic = models.BooleanField(
        "synthetic", default=False, editable=False, help_text="Its traffic is a made-up sample."
    )

    class Meta:
        ordering = ["name"]
        verbose_name = "workload"

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if self.student_kind == StudentKind.OLLAMA and not self.student_profile_id:
            message = "Free text needs an Ollama profile as its student. Choose one."
            raise ValidationError({"student_profile": message})
        teacher = self.teacher or ModelProfile.objects.default()
        if self.has_budget and teacher and not teacher.has_prices:
            message = f"A budget needs prices. Give the profile {teacher} both of them."
            raise ValidationError({"teacher": message})

    @property
    def rules(self) -> Thresholds:
        return Thresholds.model_validate(self.thresholds or {})

    @property
    def has_budget(self) -> bool:
        return self.daily_budget is not None or self.monthly_budget is not None


class Lane(Record):
    """A task's atomic traffic, or its steps in one type of journey. Each earns its own phase."""

    task = models.ForeignKey(Task, on_delete=models.CASCADE, related_name="lanes")
    story_type = models.CharField(max_length=64, blank=True)
    phase = models.CharField(max_length=12, choices=PHASES, default=Phase.REMOTE_ONLY.value)
    phase_since = models.DateTimeField(default=timezone.now)
    agreements = ExactJSONField(default=list, help_text="Of the latest windows in this phase.")
    scores = ExactJSONField(default=list, help_text="Of the window that is still open.")
    student = models.ForeignKey("Student", null=True, on_delete=models.SET_NULL, related_name="+")
    handoff_below = models.FloatField(
        null=True, help_text="The confidence that the student needs. Empty trusts no answer."
    )
    risk_curve = ExactJSONField(default=list, help_text="How loss depends on confidence.")
    suspicion = models.FloatField(default=0, help_text="Of a shift. It raises the random sample.")
    requests = models.PositiveBigIntegerField(default=0)
    examples = models.PositiveIntegerField(default=0, help_text="Since the teacher last shifted.")
    untrained = models.PositiveIntegerField(default=0, help_text="Examples since a training began.")
    has_corrections = models.BooleanField(default=False)
    shifts = ExactJSONField(
        default=list, help_text="The first exchange after each shift in the teacher's answers."
    )
    failures = models.PositiveIntegerField(
        default=0, help_text="Requests in a row, up to now, that the teacher failed to answer."
    )
    failed_at = models.DateTimeField(null=True)
    failure = models.TextField(blank=True, help_text="Why the teacher last failed.")

    class Meta:
        ordering = ["task", "story_type"]
        constraints = [models.UniqueConstraint(fields=["task", "story_type"], name="one_lane")]

    def __str__(self) -> str:
        return f"{self.task} in {self.story_type}" if self.story_type else str(self.task)

    @property
    def rules(self) -> Thresholds:
        return self.task.rules.for_type(self.story_type)

    @property
    def shifted_at(self) -> int:
        return int(self.shifts[-1]) if self.shifts else 0

    @property
    def state(self) -> PhaseState:
        evidence = tuple(self.agreements), tuple(self.scores), self.suspicion
        return PhaseState(Phase(self.phase), *evidence)


class ExchangeQuerySet(models.QuerySet["Exchange"]):
    def examples(self) -> "ExchangeQuerySet":
        return self.filter(is_example=True)

    def disagreements(self) -> "ExchangeQuerySet":
        """One for each request, however often it came: the latest, if nobody has settled it."""
        disputed = models.Q(score__lt=1, student_output__isnull=False, corrected_at=None)
        again = _same_request().filter(disputed, pk__gt=models.OuterRef("pk"))
        settled = _corrections().filter(corrected_at__gte=models.OuterRef("created_at"))
        return self.filter(disputed, ~models.Exists(again), ~models.Exists(settled))

    def corrections(self) -> "ExchangeQuerySet":
        """Those that no later correction of the same request has replaced."""
        latest = models.Subquery(_corrections().values("pk")[:1])
        return self.filter(corrected_at__isnull=False, pk=latest)

    def with_corrections(self) -> "ExchangeQuerySet":
        """`correction` is a person's answer to the same request, whichever row it was given on."""
        return self.annotate(
            correction=models.Subquery(_corrections().values("corrected_output")[:1])
        )


def _same_request() -> ExchangeQuerySet:
    return Exchange.objects.filter(lane=models.OuterRef("lane"), key=models.OuterRef("key"))


def _corrections() -> ExchangeQuerySet:
    return _same_request().filter(corrected_at__isnull=False).order_by("-corrected_at", "-pk")


class Exchange(Record):
    """One request and its answers, all masked. With a teacher's or a person's, it is an example."""

    lane = models.ForeignKey(
        Lane, on_delete=models.CASCADE, related_name="exchanges", db_index=False
    )
    origin = models.CharField(max_length=64, blank=True, help_text="Hash of a taught step's name.")
    key = models.CharField(max_length=64, help_text="The same for requests that are the same.")
    instructions = ExactJSONField(default=str, help_text="The caller's own.")
    input = ExactJSONField()
    context = ExactJSONField(default=dict, help_text="A story's fields, for the student.")
    briefing = ExactJSONField(null=True, help_text="A story so far, for a language model.")
    vector = models.BinaryField(null=True)

    student_output = ExactJSONField(null=True)
    confidence = models.FloatField(null=True)
    teacher_output = ExactJSONField(null=True)
    score = models.FloatField(null=True, help_text="The student's, if the teacher answered too.")
    corrected_output = ExactJSONField(null=True)
    corrected_at = models.DateTimeField(null=True)
    corrected_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, on_delete=models.PROTECT, related_name="+"
    )

    source = models.CharField(max_length=6, choices=AnswerSource)
    reason = models.CharField(max_length=10, choices=REASONS)
    is_example = models.BooleanField(default=False)
    is_sampled = models.BooleanField(default=False, help_text="It counted towards agreement.")
    is_degraded = models.BooleanField(default=False)
    nanodollars = models.PositiveBigIntegerField(default=0)
    latency_ms = models.PositiveIntegerField("latency (ms)", default=0)

    objects = ExchangeQuerySet.as_manager()

    class Meta:
        ordering = ["-pk"]
        indexes = [
            models.Index(fields=["lane", "id"], name="exchanges_in_order"),
            models.Index(fields=["lane", "is_example", "id"], name="examples_in_order"),
            models.Index(fields=["lane", "is_example", "created_at"], name="exchanges_by_age"),
            models.Index(
                fields=["lane", "key"],
                condition=models.Q(corrected_at__isnull=False),
                name="corrections_by_key",
            ),
            models.Index(
                fields=["lane", "key", "id"],
                condition=models.Q(score__lt=1),
                name="disagreements_by_key",
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["lane", "origin"], condition=~models.Q(origin=""), name="taught_once"
            )
        ]

    def __str__(self) -> str:
        return f"Exchange {self.public_id}"

    @property
    def request(self) -> MaskedRequest:
        return MaskedRequest(self.input, self.instructions, self.context, self.briefing)

    @property
    def served(self) -> Any:
        return self.teacher_output if self.source == AnswerSource.REMOTE else self.student_output

    @property
    def label(self) -> Any:
        return self.corrected_output if self.corrected_at else self.teacher_output

    @property
    def cost(self) -> Decimal:
        return self.nanodollars * NANODOLLAR

    def latest_correction(self) -> "Exchange | None":
        """The row on which a person last answered the same request."""
        same = self.lane.exchanges.filter(key=self.key, corrected_at__isnull=False)
        return same.order_by("-corrected_at", "-pk").first()


class Window(Record):
    """Agreement over one run of random comparisons, and the phase that it led to."""

    lane = models.ForeignKey(Lane, on_delete=models.CASCADE, related_name="windows")
    agreement = models.FloatField()
    size = models.PositiveSmallIntegerField()
    phase = models.CharField(max_length=12, choices=PHASES)
    phase_after = models.CharField(max_length=12, choices=PHASES)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"{self.agreement:.0%} of {self.size}"


class StudentManager(models.Manager["Student"]):
    def get_queryset(self) -> models.QuerySet["Student"]:
        return super().get_queryset().defer("weights")


class Student(Record):
    """One training and its trial. Only the student that serves keeps its weights."""

    lane = models.ForeignKey(Lane, on_delete=models.CASCADE, related_name="students")
    kind = models.CharField(max_length=10, choices=StudentKind)
    format_version = models.PositiveSmallIntegerField(default=STUDENT_FORMAT)
    weights = models.BinaryField(null=True)
    has_embeddings = models.BooleanField()
    examples = models.PositiveIntegerField()
    learned_until = models.PositiveBigIntegerField(help_text="The newest exchange that it knew of.")
    held_out_ids = ExactJSONField(default=list, help_text="Exchanges that neither had learned.")
    score = models.FloatField()
    incumbent_score = models.FloatField(null=True)
    is_accepted = models.BooleanField()
    seconds = models.FloatField()

    objects = StudentManager()

    class Meta:
        ordering = ["-pk"]
        base_manager_name = "objects"

    def __str__(self) -> str:
        return f"Student of {self.examples:,} examples"

    @property
    def held_out(self) -> int:
        return len(self.held_out_ids)


class Day(models.Model):
    """A lane's traffic and spending on one day (UTC). It outlives the exchanges that it counts."""

    lane = models.ForeignKey(Lane, on_delete=models.CASCADE, related_name="days")
    date = models.DateField()
    requests = models.PositiveIntegerField(default=0)
    local = models.PositiveIntegerField(default=0, help_text="Answered with no teacher.")
    degraded = models.PositiveIntegerField(default=0)
    stand_ins = models.PositiveIntegerField(
        default=0, help_text="Local answers in place of a teacher that failed or had no budget."
    )
    teacher_calls = models.PositiveIntegerField(default=0)
    failures = models.PositiveIntegerField(
        default=0, help_text="Requests that the teacher failed to answer."
    )
    nanodollars = models.PositiveBigIntegerField(default=0, help_text="Known to be spent.")
    set_aside = models.PositiveBigIntegerField(
        default=0, help_text="Nanodollars for calls whose cost is unknown, or is not known yet."
    )
    priced_answers = models.PositiveIntegerField(
        default=0, help_text="The teacher's answers whose cost is known."
    )
    priced_nanodollars = models.PositiveBigIntegerField(default=0, help_text="What those cost.")

    class Meta:
        ordering = ["date"]
        constraints = [models.UniqueConstraint(fields=["lane", "date"], name="one_day_a_lane")]

    def __str__(self) -> str:
        return f"{self.lane} on {self.date}"
