"""Where the sample stands in the loop, and what to press next."""

from dataclasses import dataclass

from django.urls import reverse

from mutations.delivery.models import Execution
from mutations.delivery.states import SHIPPING, WORKING, State
from mutations.targets.models import Target

STAGES = ("Observe", "Propose", "Approve", "Implement", "Release", "Measure", "Roll back")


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
    if manifest := target.manifests.exclude(created_by=None).first():
        advice = "Press Implement, then check a patch. The example brings its own."
        return GuideStep("Implement", advice, manifest.get_absolute_url())
    if analysis := target.analyses.exclude(created_by=None).first():
        advice = "Tick the mutation that you want, and press Create manifest."
        return GuideStep("Approve", advice, analysis.get_absolute_url())
    if target.packs.exclude(requested_at=None).exists():
        advice = "In Mutations, press Use the example. Analyse needs a model; the example does not."
        return GuideStep("Propose", advice, reverse("portfolio:overview", args=[target.slug]))
    advice = "These frictions come from a made-up week. Read them, then press Build evidence pack."
    return GuideStep("Observe", advice, reverse("observations:overview", args=[target.slug]))


def _for_change(change: Execution) -> GuideStep:
    url = change.get_absolute_url()
    if change.state in WORKING:
        return GuideStep("Implement", "Darwin is enforcing the policy and running the tests.", url)
    if change.state == State.FAILED:
        return GuideStep("Implement", "The patch was turned down. Read why, then try again.", url)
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
