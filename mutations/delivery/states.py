"""An execution's states, and the moves between them."""

from dataclasses import dataclass
from enum import StrEnum


class State(StrEnum):
    PREPARED = "prepared"
    QUEUED = "queued"
    IMPLEMENTING = "implementing"
    VALIDATING = "validating"
    PULL_REQUEST_OPEN = "pull_request_open"
    PREVIEW_READY = "preview_ready"
    RELEASING = "releasing"
    DEPLOYMENT_VERIFYING = "deployment_verifying"
    RELEASED = "released"
    ROLLED_BACK = "rolled_back"
    FAILED = "failed"
    REJECTED = "rejected"
    CANCELLED = "cancelled"


WORKING = (State.QUEUED, State.IMPLEMENTING, State.VALIDATING)
IN_REVIEW = (State.PULL_REQUEST_OPEN, State.PREVIEW_READY)
SHIPPING = (State.RELEASING, State.DEPLOYMENT_VERIFYING)
MERGED = (State.DEPLOYMENT_VERIFYING, State.RELEASED)
"""Merged, and not undone."""
DROPPED = (State.REJECTED, State.CANCELLED)
UNMERGED = (*WORKING, *IN_REVIEW, State.RELEASING, State.FAILED)
SETTLED = (State.RELEASED, State.ROLLED_BACK, *DROPPED)

REACHED_FROM: dict[State, tuple[State, ...]] = {
    # Another round follows a failure, a request for changes, or a branch that has moved.
    State.QUEUED: (State.PREPARED, State.FAILED, *IN_REVIEW, State.RELEASING),
    State.IMPLEMENTING: (State.QUEUED,),
    State.VALIDATING: (State.IMPLEMENTING,),
    State.PULL_REQUEST_OPEN: (State.VALIDATING, State.RELEASING),
    State.PREVIEW_READY: IN_REVIEW,
    State.RELEASING: IN_REVIEW,
    # People can merge or close a pull request on the forge at any time.
    State.DEPLOYMENT_VERIFYING: (*UNMERGED, *DROPPED),
    State.REJECTED: UNMERGED,
    State.RELEASED: (State.DEPLOYMENT_VERIFYING,),
    State.ROLLED_BACK: MERGED,
    State.FAILED: (*WORKING, *IN_REVIEW),
    State.CANCELLED: (*UNMERGED, State.DEPLOYMENT_VERIFYING),
}

LABELS = {
    State.PULL_REQUEST_OPEN: "In review",
    State.PREVIEW_READY: "In review",
    State.DEPLOYMENT_VERIFYING: "Verifying deployment",
    State.ROLLED_BACK: "Rolled back",
}

TONES = {
    **dict.fromkeys((*IN_REVIEW, State.ROLLED_BACK), "warn"),
    **dict.fromkeys(DROPPED, "neutral"),
    State.RELEASED: "good",
    State.FAILED: "bad",
}

STAGES = {
    "Implement": (State.PREPARED, State.QUEUED, State.IMPLEMENTING),
    "Validate": (State.VALIDATING,),
    "Review": IN_REVIEW,
    "Merge": (State.RELEASING,),
    "Verify deployment": (State.DEPLOYMENT_VERIFYING,),
}


def label(state: State) -> str:
    return LABELS.get(state, state.capitalize())


def stages(state: State) -> list[tuple[str, str]]:
    """Each stage as done, current or ahead. Empty for an execution that has left the path."""
    if state is State.RELEASED:
        return [(name, "done") for name in STAGES]
    for current, members in enumerate(STAGES.values()):
        if state in members:
            marks = ["done"] * current + ["current"] + ["ahead"] * len(STAGES)
            return list(zip(STAGES, marks, strict=False))
    return []


@dataclass(frozen=True)
class ReleaseBlocker:
    """An approved release waits for one that `is_passing`. Any other returns it to review."""

    reason: str
    is_passing: bool = False
