"""The two kinds of Celery process."""

import os
import socket
import warnings

from celery import beat
from celery.exceptions import SecurityWarning

from darwin_site.celery import app

THREADS = 4


def run_worker(queues: list[str]) -> None:
    # Celery's advice to root is about pickled messages, which are not accepted here.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    # Threads suffice, since heavy or untrusted work goes to a subprocess that the job watches.
    app.worker_main(
        [
            "--quiet",
            "worker",
            "--pool=threads",
            f"--concurrency={THREADS}",
            f"--queues={','.join(queues)}",
            f"--hostname={os.getpid()}@{socket.gethostname()}",
            "--loglevel=WARNING",
            "--without-gossip",
            "--without-mingle",
            "--without-heartbeat",
        ]
    )


def run_scheduler() -> None:
    app.loader.import_default_modules()
    app.finalize()
    beat.Service(app, scheduler_cls=beat.Scheduler).start()
