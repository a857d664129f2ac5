"""The two kinds of Celery process."""

import logging
import os
import signal
import sys
import threading
import time
import warnings
from typing import Any

from celery import beat, signals
from celery.exceptions import SecurityWarning

from darwin_site.celery import app
from darwin_site.jobs import heartbeats
from darwin_site.jobs.models import Part

logger = logging.getLogger(__name__)

THREADS = 4


class Scheduler(beat.Scheduler):
    """It reports from its own loop, so one that hangs falls silent too."""

    reported = float("-inf")

    def tick(self, *args: Any, **kwargs: Any) -> float:
        every = heartbeats.BEAT_EVERY.total_seconds()
        if time.monotonic() - self.reported >= every:
            heartbeats.try_to_beat(Part.SCHEDULER)
            self.reported = time.monotonic()
        return min(super().tick(*args, **kwargs) or 0, every)


def run_worker(queues: list[str], *, with_scheduler: bool = False) -> None:
    # Celery's advice to root is about pickled messages, which are not accepted here.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    _set_up()
    if with_scheduler:
        threading.Thread(target=_schedule, name="scheduler", daemon=True).start()
    # Threads suffice, since heavy or untrusted work goes to a subprocess that the job watches.
    with heartbeats.beating([Part(queue) for queue in queues]) as stopping:
        # At once, since a worker that is told to stop may be killed before its last job ends.
        signals.worker_shutting_down.connect(lambda **_: stopping.set(), weak=False)
        app.worker_main(
            [
                "--quiet",
                "worker",
                "--pool=threads",
                f"--concurrency={THREADS}",
                f"--queues={','.join(queues)}",
                f"--hostname={heartbeats.process_name()}",
                "--without-gossip",
                "--without-mingle",
                "--without-heartbeat",
            ]
        )


def run_scheduler() -> None:
    _set_up()
    with heartbeats.beating([]):
        _schedule()


def _set_up() -> None:
    os.environ["CELERY_SKIP_CHECKS"] = "1"  # Django's checks import every view
    signals.setup_logging.connect(_keep_logging)
    app.loader.import_default_modules()
    app.finalize()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that the heartbeat is withdrawn


def _keep_logging(**kwargs: Any) -> None:
    """With any receiver, Celery leaves logging as the settings made it."""


def _schedule() -> None:
    while True:
        try:
            return beat.Service(app, scheduler_cls=Scheduler).start()
        except Exception:
            logger.exception("The scheduler failed; starting it again")
            time.sleep(heartbeats.BEAT_EVERY.total_seconds())
