"""A shop with real commits, deployments and events, whose changes skip the runner."""

from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.audit import log as audit
from mutations import lifecycle
from mutations.delivery.states import State
from mutations.observations.ingest.imports import import_events
from mutations.targets.rules.metadata import ReportedVersion
from mutations.targets.services import change_target, record_deployment
from tests.support.evidence import simulated_events
from tests.support.portfolio import connect, make_manifest, make_pack
from tests.support.repositories import make_repository
from tests.support.site import run_jobs


class Shop:
    def __init__(self, target, folder):
        self.clone = make_repository(folder)
        self.target = connect(target, self.clone)

    @property
    def version(self):
        """Not the SHA: the version seeds the simulator, so it must be the same on every run."""
        return f"v{self.clone.git('rev-list', '--count', 'HEAD')}"

    def deploy(self, version=None, *, commit=None, at=None):
        reported = ReportedVersion(commit or self.clone.head, version or self.version)
        return record_deployment(self.target, reported, now=at or timezone.now())

    def ship(self, files=None, *, at=None):
        """The team deploys a commit of its own."""
        self.clone.commit(files or {"README.md": f"# Shop after {self.clone.head}\n"})
        return self.deploy(at=at)

    def measure_by_period(self):
        change_target(System.DARWIN, self.target, measures_by_period=True)

    def visit(self, participants=8, *, imported_at=None, **options):
        """People use the version that is checked out."""
        options = {"source": "real_user", "app_version": self.version, **options}
        events = simulated_events(participants=participants, **options)
        import_events(System.DARWIN, self.target, events, now=imported_at or timezone.now())

    def change(self, title="Name the button", *, state=State.PREPARED, **options):
        """An execution whose manifest rests on the visits to the version that is checked out."""
        options = {"participants": 8, "app_version": self.version, **options}
        if options.get("source") == "synthetic":  # which may drive no target but the sample
            self.target.is_sample = True
            self.target.save()
        manifest = make_manifest(self.target, make_pack(self.target, **options), title=title)
        return self.target.executions.create(manifest=manifest, state=state)

    def release(self, execution, by=None, at=None):
        execution.merged_sha = self.clone.commit({"src/cart.js": f"// {execution.public_id}\n"})
        execution.merged_at, execution.released_by = timezone.now(), by
        execution.state, execution.deployment = State.RELEASED, self.deploy(at=at)
        with audit.atomic():
            execution.save()
            lifecycle.after_release(execution)
        return execution

    def roll_back(self, execution, by=None):
        rollback = execution.rollbacks.create(target=self.target, manifest=execution.manifest)
        execution.move(State.ROLLED_BACK)
        return self.release(rollback, by)

    def measured_change(self, title="Name the button", participants=8, **evolved):
        self.deploy()
        execution = self.release(self.change(title, participants=participants))
        self.visit(participants, **evolved)
        run_jobs()
        return execution
