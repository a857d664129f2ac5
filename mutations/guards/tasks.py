"""Celery finds the jobs here."""

from mutations.guards.trials import run_trial

__all__ = ["run_trial"]
