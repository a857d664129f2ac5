"""How often a target is checked, and how far back."""

from mutations.observations.rules.events import DAY_MS

EVERY_MS = 120_000
HISTORY_MS = 28 * DAY_MS
NEWS_MS = 7 * DAY_MS
"""A stretch of attempts that ended longer ago is not judged again."""
