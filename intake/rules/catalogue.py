"""The gap catalogue: every question that may be asked, and the one fact that each one fills."""

from dataclasses import dataclass
from typing import Literal

from darwin_site.errors import Refusal
from intake.rules.context import ContextBundle, Status

Shape = Literal["short_phrase", "sentence", "bullets", "confirmation"]
START_URL = "application.base_url"


@dataclass(frozen=True)
class Gap:
    id: str
    path: str
    label: str
    prompt: str
    reason: str
    example: str
    shape: Shape = "short_phrase"
    is_critical: bool = False
    """A business-critical value counts only once a person has confirmed it."""

    @property
    def topic(self) -> str:
        return self.id.split("_")[1] if self.path.count(".") == 1 else "conditions"


_FIXED = (
    Gap(
        "q_application_name",
        "application.name",
        "Application",
        "What is the application called?",
        "Its name tells this task from those of other applications.",
        "Garden shop",
    ),
    Gap(
        "q_application_environment",
        "application.environment",
        "Environment",
        "Which environment will the test run in?",
        "The browser acts for real, so it matters whose data it meets.",
        "Staging",
    ),
    Gap(
        "q_application_base_url",
        START_URL,
        "Starting URL",
        "At which URL does the task start?",
        "The browser opens this page first.",
        "https://staging.shop.example/catalogue",
    ),
    Gap(
        "q_process_name",
        "process.name",
        "Task name",
        "What is a short name for this task?",
        "The contract and the skill are named after it.",
        "Find a product",
    ),
    Gap(
        "q_process_purpose",
        "process.purpose",
        "Purpose",
        "Why do people do this task?",
        "A test should prove what people came for, and not only that a button works.",
        "Customers find what they want to buy without browsing",
        "sentence",
        is_critical=True,
    ),
    Gap(
        "q_process_risk",
        "process.risk",
        "Risk",
        "What is lost if this task fails?",
        "It tells a reviewer how much a failure matters.",
        "Customers leave without buying",
        "sentence",
        is_critical=True,
    ),
    Gap(
        "q_process_role",
        "process.role",
        "Role",
        "Who does this task?",
        "People in different roles see different pages.",
        "A visitor who is not signed in",
        is_critical=True,
    ),
)


def catalogue(context: ContextBundle) -> list[Gap]:
    """All are required."""
    preconditions = [
        Gap(
            f"q_precondition_{index + 1}",
            f"process.preconditions.{index}",
            "Precondition",
            "What must be true before the task starts?",
            "Without it, a failure may say nothing about the application.",
            "At least one product is in stock",
            "sentence",
            is_critical=True,
        )
        for index in range(len(context.process.preconditions))
    ]
    outcomes = [
        Gap(
            f"q_outcome_{outcome.id}",
            f"process.expected_outcomes.{index}.statement",
            "Outcome",
            "What does the page show when the task has worked?",
            "This is what the browser will have to prove.",
            "The results list the product that was searched for",
            "sentence",
            is_critical=True,
        )
        for index, outcome in enumerate(context.process.expected_outcomes)
    ]
    return [*_FIXED, *preconditions, *outcomes]


def find(context: ContextBundle, question_id: str) -> Gap:
    for gap in catalogue(context):
        if gap.id == question_id:
            return gap
    raise Refusal("unknown_question", "This interview has no such question.")


def unknown(context: ContextBundle) -> list[Gap]:
    return [gap for gap in catalogue(context) if context.fact(gap.path).value is None]


def critical(context: ContextBundle) -> list[Gap]:
    return [gap for gap in catalogue(context) if gap.is_critical]


def unconfirmed(context: ContextBundle) -> list[Gap]:
    return [g for g in critical(context) if context.fact(g.path).status is not Status.CONFIRMED]
