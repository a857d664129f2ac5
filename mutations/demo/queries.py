"""Where the sample stands in the loop, and what to press next."""

from dataclasses import dataclass

from django.urls import reverse

from mutations.delivery.models import Execution
from mutations.delivery.states import SHIPPING, WORKING, State
from mutations.demo.examples import SOUND
from mutations.portfolio.models import Origin
from mutations.targets.models import Target

STAGES = ("Fix", "Approve", "Release", "Measure", "Roll back")


@dataclass(frozen=True)
class GuideStep:
    """`stage` is one of `STAGES`, or empty once the loop is complete."""

    stage: str
    advice: str
    url: str

    @property
    def done(self) -> tuple[str, ...]:
        return STAGES[: STAGES.index(self.stage)] if self.stage else STAGES


def next_step(target: Target) -> GuideStep:
    """Only what a person did counts, as the sample comes with a change of its own."""
    if change := target.executions.live().filter(reverts=None).exclude(started_by=None).first():
        return _for_change(change)
    if manifest := target.manifests.unstarted().exclude(created_by=None).first():
        advice = "It is approved, and waits for a patch or a branch."
        return GuideStep("Approve", advice, _page("delivery:start", target, manifest.public_id))
    examples = target.analyses.filter(origin=Origin.EXAMPLE).exclude(created_by=None)
    if example := examples.select_related("pack").first():
        advice = "The sample brings a fix, so it needs no model. Press Approve and implement."
        url = _page("fixes:proposals", target, SOUND.friction_id, example.pack.public_id)
        return GuideStep("Approve", advice, url)
    advice = (
        "In a made-up week, people struggled with a project's key. On its page, press Fix this."
    )
    url = _page("frictions:detail", target, SOUND.friction_id)
    return GuideStep("Fix", advice, f"{url}?class=synthetic")


def _page(name: str, target: Target, *ids: str) -> str:
    return reverse(name, args=[target.slug, *ids])


def _for_change(change: Execution) -> GuideStep:
    url = change.get_absolute_url()
    if change.state in WORKING:
        return GuideStep("Release", "Darwin is enforcing the policy and running the tests.", url)
    if change.state == State.FAILED:
        return GuideStep("Approve", "The patch was turned down. Read why, then try again.", url)
    if change.state in SHIPPING:
        return GuideStep("Release", "Darwin merges, then waits for production to report it.", url)
    if change.state not in (State.RELEASED, State.ROLLED_BACK):
        advice = "Read the patch and the skill's result, then press Release reviewed mutation."
        return GuideStep("Release", advice, url)

    rollback = change.rollbacks.live().first()
    if rollback is None:
        advice = "It is live. See its outcome in Genome, then press Prepare rollback on its review."
        return GuideStep("Measure", advice, url)
    if rollback.state != State.RELEASED:
        advice = "A rollback is reviewed like any change. Release it when its checks have passed."
        return GuideStep("Roll back", advice, rollback.get_absolute_url())
    advice = "That was the whole loop, and Genome keeps its record. The tour has the rest."
    return GuideStep(
        "", advice, reverse("genome:entry", args=[change.target.slug, change.public_id])
    )
