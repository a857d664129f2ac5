"""Who gets the change.

A hash gives each person a position, once and for all. The position says which arm they belong to,
and how deep in it they stand. The share only says how deep the enrolment goes, in both arms alike:

    share 10    TT..................|CC..................    20% are enrolled
    share 50    TTTTTTTTTTTTTTTTTTTT|CCCCCCCCCCCCCCCCCCCC    everybody is
    share 75    TTTTTTTTTT++++++++++|CCCCCCCCCC++++++++++    + gets the change, and is not counted

So the enrolled are always split in the same ratio, and a widening share cannot bias the effect.
"""

import hashlib
from typing import NamedTuple

CONTROL, TREATMENT = "control", "treatment"
POSITIONS = 1_000_000
EVEN = 50


class Answer(NamedTuple):
    value: bool
    """Whether they get the change."""
    arm: str = ""
    """Empty for somebody who is not counted."""


def position_of(salt: str, person: str) -> int:
    hashed = hashlib.sha256(f"{salt} {person}".encode()).digest()
    return int.from_bytes(hashed[:8]) % POSITIONS


def weight_for(first_share: int) -> int:
    """The treatment's part of the enrolled, in percent. Even, unless it begins with more."""
    return first_share if EVEN < first_share < 100 else EVEN


def answer(position: int, *, share: int, weight: int, arm: str = "") -> Answer:
    """`arm` is the one in which they were enrolled before, which they keep whatever the share."""
    arm = arm or _arm_at(position, share, weight)
    return Answer(arm == TREATMENT if arm else share > weight, arm)


def enrolled_part(share: int, weight: int) -> float:
    """Of the people who come for the first time."""
    return share / weight if share <= weight else (100 - share) / (100 - weight)


def _arm_at(position: int, share: int, weight: int) -> str:
    border = POSITIONS * weight // 100
    if position < border:
        arm, depth = TREATMENT, position / border
    else:
        arm, depth = CONTROL, (position - border) / (POSITIONS - border)
    return arm if depth < enrolled_part(share, weight) else ""
