import socket
import threading
from typing import Any

from django.conf import settings
from django.db import connections
from django.utils import timezone

from darwin_site.core import supervisor
from darwin_site.core.management.commands import serve
from darwin_site.core.services import prepare
from darwin_site.lib import addresses
from intake import sample as intake_sample
from mutations.demo import production, sample, tasks
from mutations.observations.ingest.telemetry import snippet
from vault.evaluation.services import install_samples


class Command(serve.Command):
    help = "Start Darwin with a sample application and its synthetic history."
    prepares_installation = False  # it says so first, as a new database takes a while

    def handle(self, *args: Any, host: str, port: int, **options: Any) -> None:
        # These load NumPy, and `darwin --help` imports every command.
        from learning import samples as learning_samples
        from mutations.demo import experiment

        supervisor.require_free_port(host, port)
        addresses.use_port(port)
        self.note("Preparing the database...")
        prepare()
        self.note("Preparing the sample application...")
        sample_port = _port_beside(port)
        self.sample_url = f"http://{addresses.preview_host()}:{sample_port}/"
        target = sample.install(self.sample_url)
        if sample.run_without_a_sandbox(target):
            self.note(
                "No sandbox works here, so the sample's commands run without one. To stop that: "
                f"darwin target sandbox {target.slug} required"
            )
        sample.offer_contracts(target)
        repository = settings.DARWIN_HOME / target.repository
        with production.make_server(repository, "127.0.0.1", sample_port, snippet(target)) as site:
            threading.Thread(target=site.serve_forever, name="sample", daemon=True).start()
            self.note("Loading its week of synthetic visits...")
            sample.load_history(target, now=timezone.now())
            experiment.install(target, now=timezone.now())
            self.note("Loading the vault's sample documents...")
            install_samples()
            self.note("Training a student on synthetic traffic...")
            learning_samples.install(timezone.now())
            intake_sample.install(target)
            tasks.start_seeding(target)
            self.note("Starting the web server and the workers...")
            supervisor.serve(host, port, on_ready=self.announce)

    def announce(self) -> None:
        self.stdout.write(f"The sample application is at {self.sample_url}")
        self.stdout.write(serve.greeting())
        self.stdout.flush()
        connections.close_all()


def _port_beside(port: int) -> int:
    """The next port if it is free, so that the sample keeps its address from start to start."""
    try:
        probe = socket.create_server(("127.0.0.1", port + 1))
    except (OSError, OverflowError):
        probe = socket.create_server(("127.0.0.1", 0))
    with probe:
        return int(probe.getsockname()[1])
