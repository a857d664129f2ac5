"""The jobs stand beside the services that start them. Celery finds them through this module."""

from mutations.delivery.release import ship
from mutations.delivery.rounds import run_round, start_preview

__all__ = ["run_round", "ship", "start_preview"]
