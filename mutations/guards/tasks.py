"""Celery finds the jobs here."""

from mutations.guards.replaying import run_trial

__all__ = ["run_trial"]
