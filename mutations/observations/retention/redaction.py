"""Taking one person out of a pack's document, without changing anything that was counted."""

from collections.abc import Collection

from mutations.observations.evidence import Evidence, Journey


def redact(
    evidence: Evidence, *, participants: Collection[str], journeys: Collection[str], stand_in: str
) -> Evidence:
    """Their journeys lose their steps. Their figures stay, under a name that leads nowhere."""

    def blanked(journey: Journey) -> Journey:
        if journey.participant in participants or journey.id in journeys:
            return journey.model_copy(update={"participant": stand_in, "steps": ()})
        return journey

    figures = (
        row._replace(participant=stand_in) if row.participant in participants else row
        for row in evidence.figures
    )
    return evidence.model_copy(
        update={"journeys": tuple(map(blanked, evidence.journeys)), "figures": tuple(figures)}
    )
