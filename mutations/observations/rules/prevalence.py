"""How common a problem is among the people who came to its place."""

from typing import NamedTuple

from mutations.observations.rules.ranking import wilson


class Prevalence(NamedTuple):
    """Each person weighs the same, so nobody's many visits can decide it."""

    people: int = 0
    affected: int = 0
    weight: float = 0
    """For each person, the share of their visits that met it, added up."""
    others: int = 0
    """For a segment gap, the people outside the segment. Some of them stop there too."""
    others_weight: float = 0

    @property
    def share(self) -> float:
        return self.weight / self.people if self.people else 0

    @property
    def others_share(self) -> float:
        return self.others_weight / self.others if self.others else 0

    @property
    def excess(self) -> float:
        return self.share - self.others_share

    def interval(self, z: float) -> tuple[float, float]:
        """Of `excess`, at `z` standard errors."""
        low, high = wilson(self.share, self.people, z)
        least, most = wilson(self.others_share, self.others, z) if self.others else (0, 0)
        return low - most, high - least
