"""The jobs stand beside the services that start them. Celery finds them through this module."""

from mutations.delivery.actions.runs import cancel_run, follow_run

__all__ = ["cancel_run", "follow_run"]
