"""The jobs stand beside the services that start them. Celery finds them through this module."""

from mutations.delivery.previewing import start_preview
from mutations.delivery.pull_requests import close
from mutations.delivery.release import merge
from mutations.delivery.rounds import open_review, run_round
from mutations.delivery.verification import verify
from mutations.delivery.watching import watch

__all__ = ["close", "merge", "open_review", "run_round", "start_preview", "verify", "watch"]
