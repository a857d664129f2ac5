from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.db.models.functions import Lower
from django.urls import reverse
from pydantic import ValidationError as InvalidRules

from darwin_site.errors import first_problem
from darwin_site.records import Record
from learning.fields import ExactJSONField
from learning.models import AnswerSource, Exchange, Lane
from learning.stories.rules import JourneyEvaluator, JourneyRules, Split, Story, StoryStep
from learning.validators import validate_thresholds


class JourneyType(Record):
    """What the stories of one `story_type` aim for. Its phases are those of its lanes."""

    name = models.CharField(
        max_length=64,
        unique=True,
        validators=[
            RegexValidator(r"\A[A-Za-z0-9][A-Za-z0-9_-]*\Z", "Use letters, digits, - and _.")
        ],
        help_text="What an application sends as story_type, such as checkout_flow.",
    )
    description = models.CharField(max_length=200, blank=True)
    terminal_states = ExactJSONField(default=list, blank=True)
    facts = ExactJSONField(default=list, blank=True)
    weights = ExactJSONField(default=dict, blank=True)
    thresholds = ExactJSONField(default=dict, blank=True, validators=[validate_thresholds])
    keep_days = models.PositiveSmallIntegerField(
        "days to keep a story",
        null=True,
        blank=True,
        validators=[MinValueValidator(1), MaxValueValidator(3_650)],
        help_text="From when Darwin last added to it. Empty means for ever.",
    )
    file_bytes = models.PositiveBigIntegerField(
        default=0, editable=False, help_text="The length of its file after the last whole write."
    )

    class Meta:
        ordering = ["name"]
        verbose_name = "story type"
        constraints = [
            # Each names a file, and some file systems ignore case.
            models.UniqueConstraint(
                Lower("name"),
                name="one_journey_type_a_file",
                violation_error_message="A story type has this name, or differs only in case.",
            )
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("learning:journey", args=[self.name])

    def clean(self) -> None:
        try:
            _ = self.evaluator
        except InvalidRules as error:
            raise ValidationError(f"{first_problem(error)}.") from None

    @property
    def evaluator(self) -> JourneyEvaluator:
        declared = {name: getattr(self, name) for name in JourneyRules.model_fields}
        return JourneyEvaluator(JourneyRules.model_validate(declared))

    @property
    def lanes(self) -> models.QuerySet[Lane]:
        return Lane.objects.filter(story_type=self.name).select_related("task")


class StoredStory(Record):
    """A story, masked. It takes steps until it is closed, and then never changes."""

    journey_type = models.ForeignKey(JourneyType, on_delete=models.CASCADE, related_name="stories")
    story_id = models.CharField(max_length=128, unique=True)
    split = models.CharField(max_length=5, choices=[(one.value, one.value) for one in Split])
    context = ExactJSONField(default=dict, help_text="As it was before the first step.")
    added_context = ExactJSONField(default=dict, help_text="What has been sent since.")
    length = models.PositiveSmallIntegerField("steps", default=0)
    size = models.PositiveIntegerField(default=0, help_text="Of its steps and context, in bytes.")
    touched_at = models.DateTimeField()
    closed_at = models.DateTimeField(null=True)
    is_filed = models.BooleanField(default=False, help_text="It is in its type's file.")

    class Meta:
        ordering = ["-pk"]
        verbose_name = "story"
        verbose_name_plural = "stories"
        indexes = [
            models.Index(fields=["journey_type", "split", "id"], name="stories_by_split"),
            models.Index(
                fields=["journey_type"], condition=models.Q(is_filed=False), name="stories_unfiled"
            ),
        ]

    def __str__(self) -> str:
        return self.story_id

    def get_absolute_url(self) -> str:
        return reverse("learning:story", args=[self.public_id])

    def as_story(self) -> Story:
        return Story.model_construct(
            story_id=self.story_id,
            story_type=self.journey_type.name,
            steps=[step.as_step() for step in self.steps.all()],
            created_at=self.created_at.isoformat(),
            closed_at=self.closed_at.isoformat() if self.closed_at else "",
            context=self.context,
        )


class StoredStep(models.Model):
    story = models.ForeignKey(StoredStory, on_delete=models.CASCADE, related_name="steps")
    position = models.PositiveSmallIntegerField(help_text="From 1.")
    step_id = models.CharField(max_length=128)
    task_type = models.CharField(max_length=128)
    input_data = ExactJSONField()
    output_data = ExactJSONField()
    model_used = models.CharField(max_length=6, choices=AnswerSource)
    confidence_at_step = models.FloatField()
    metadata = ExactJSONField(default=dict)
    is_routed = models.BooleanField(default=False, help_text="Darwin answered it.")
    exchange = models.ForeignKey(
        Exchange, null=True, on_delete=models.SET_NULL, related_name="steps"
    )

    class Meta:
        ordering = ["story_id", "position"]
        verbose_name = "step"
        constraints = [models.UniqueConstraint(fields=["story", "position"], name="one_step")]

    def __str__(self) -> str:
        return f"Step {self.position} of {self.story}"

    def as_step(self) -> StoryStep:
        values: dict[str, Any] = {name: getattr(self, name) for name in StoryStep.model_fields}
        return StoryStep.model_construct(**values)
