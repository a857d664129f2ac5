from datetime import datetime
from pathlib import Path

from django.conf import settings
from django.db import connection, models
from django.urls import reverse

from darwin_site.access.actors import Actor, limited
from darwin_site.errors import Refusal
from darwin_site.lib.encryption import decrypt
from darwin_site.lib.hashing import digest
from darwin_site.records import Record
from darwin_site.validators import origin_of, validate_address
from mutations.targets.ingest_keys import new_ingest_key
from mutations.targets.repository import Repository
from mutations.targets.rules.remotes import Remote, is_remote, parse_remote
from mutations.targets.rules.study import StudyTask, task_set_hash
from mutations.targets.validators import validate_author, validate_folder, validate_origins

DEFAULT_STUDY = "default"
MIRRORS = "mirrors"
FETCHED_MARK = "darwin-fetched"


class ForgeKind(models.TextChoices):
    GITHUB = "github", "GitHub or GitHub Enterprise"
    GITEA = "gitea", "Gitea or Forgejo"


class RunsOn(models.TextChoices):
    WORKER = "worker", "A Darwin worker"
    ACTIONS = "actions", "GitHub Actions"


class CodingAgent(models.TextChoices):
    COMMAND = "command", "A command"
    CODEX = "codex", "Codex"
    CLAUDE = "claude", "Claude Code"


class TargetQuerySet(models.QuerySet["Target"]):
    def visible_to(self, actor: Actor) -> models.QuerySet["Target"]:
        """Those that exist for `actor`. Whatever a person is shown of any target starts here."""
        user = limited(actor)
        return self.filter(pk__in=user.targets.all()) if user else self.all()


class Target(Record):
    """A web application that Darwin observes and, given a repository, helps to change."""

    slug = models.SlugField(max_length=50, unique=True)
    name = models.CharField(max_length=80)
    production_url = models.CharField(
        "production address",
        max_length=300,
        blank=True,
        validators=[validate_address],
        help_text="Visitors' events count as measured only when they come from here.",
    )
    other_origins = models.TextField(
        "other production origins",
        max_length=2_000,
        blank=True,
        validators=[validate_origins],
        help_text="One a line, if production has several.",
    )
    version_url = models.CharField(
        "version address",
        max_length=300,
        blank=True,
        validators=[validate_address],
        help_text="A page or JSON document that names the deployed commit, if not the one above.",
    )
    names_own_versions = models.BooleanField(
        "production names its own versions",
        default=False,
        help_text="Otherwise a release's version must be its commit's first 12 characters.",
    )
    measures_by_period = models.BooleanField(
        "measure by period",
        default=False,
        help_text="For a team that deploys often: compare the days before and after a release.",
    )
    repository = models.CharField(
        max_length=500,
        blank=True,
        help_text="Its address on GitHub, Gitea or Forgejo, or its path on this machine. "
        "Needed only to make changes.",
    )
    forge = models.CharField(
        max_length=10,
        choices=ForgeKind,
        blank=True,
        help_text="Choose one if Darwin does not recognise the address.",
    )
    encrypted_token = models.TextField(blank=True, editable=False)
    folder = models.CharField(
        max_length=200,
        blank=True,
        validators=[validate_folder],
        help_text="In a monorepo, the application's folder, such as apps/shop.",
    )
    commit_author = models.CharField(
        max_length=200,
        blank=True,
        validators=[validate_author],
        help_text="As in: Darwin <darwin@example.com>. If empty, the token's own account.",
    )
    host_project = models.CharField(
        "project at the host",
        max_length=200,
        blank=True,
        help_text="If Vercel or Netlify builds several sites from the repository, this one's name.",
    )
    runs_on = models.CharField(
        "changes are made on", max_length=10, choices=RunsOn, default=RunsOn.WORKER
    )
    coding_agent = models.CharField(max_length=10, choices=CodingAgent, default=CodingAgent.COMMAND)
    implementer_command = models.CharField(
        max_length=1_000,
        blank=True,
        help_text="A coding agent's shell command, given the brief on stdin. Keys go in Variables.",
    )
    needs_second_person = models.BooleanField(
        "somebody else must release",
        default=False,
        help_text="Whoever starts a change cannot also release it.",
    )
    allow_unsandboxed = models.BooleanField(
        "run commands even where no sandbox works",
        default=False,
        help_text="As on macOS. Whoever writes a patch can then read Darwin's keys and your files.",
    )
    replay_tool = models.CharField(max_length=10, blank=True, editable=False)
    replay_address = models.CharField(max_length=300, blank=True, editable=False)
    ingest_key = models.CharField(
        max_length=40, unique=True, default=new_ingest_key, editable=False
    )
    is_sample = models.BooleanField(default=False, editable=False)
    production_problem = models.CharField(max_length=500, blank=True, editable=False)

    objects = TargetQuerySet.as_manager()

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("targets:open", args=[self.slug])

    @property
    def production_origins(self) -> set[str]:
        return {origin_of(url) for url in f"{self.production_url} {self.other_origins}".split()}

    @property
    def study(self) -> "Study":
        """In raw SQL, because every request with events asks, and the ORM takes far longer."""
        query = "SELECT * FROM targets_study WHERE target_id = %s AND slug = %s"
        [study] = Study.objects.raw(query, [self.pk, DEFAULT_STUDY])
        study.target = self
        return study

    @property
    def author(self) -> tuple[str, str] | None:
        """The name and email address for Darwin's commits, if an admin chose them."""
        name, _, email = self.commit_author.removesuffix(">").partition(" <")
        return (name, email) if email else None

    @property
    def is_hosted(self) -> bool:
        return is_remote(self.repository)

    @property
    def remote(self) -> Remote:
        return parse_remote(self.repository)

    @property
    def token(self) -> str:
        return decrypt(self.encrypted_token) if self.encrypted_token else ""

    @property
    def mirror_path(self) -> Path:
        name = f"{self.public_id}-{digest(self.repository)[-12:]}.git"
        return Path(settings.DARWIN_HOME, MIRRORS, name)

    @property
    def is_fetched(self) -> bool:
        return (self.mirror_path / FETCHED_MARK).exists()

    def open_repository(self) -> Repository:
        """Never uses the network: a hosted repository is read as it was last fetched."""
        if not self.repository:
            raise Refusal("no_repository", f"{self} has no repository. Add one under Setup.")
        if self.is_hosted:
            if not self.is_fetched:
                raise Refusal(
                    "not_fetched", f"Darwin has no copy of {self.repository} yet. See Setup."
                )
            return Repository(self.mirror_path, self.folder)
        # The sample's path is relative, so that DARWIN_HOME can move.
        return Repository(settings.DARWIN_HOME / self.repository, self.folder)


def lock_target(key: int) -> None:
    """Until the transaction ends, nobody else writes its events, labels or deployments."""
    if connection.features.has_select_for_update:  # SQLite's transaction holds its only lock.
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM targets_target WHERE id = %s FOR NO KEY UPDATE", [key])


class Connection(Record):
    """What Darwin last learnt from a hosted target's forge."""

    target = models.OneToOneField(Target, on_delete=models.CASCADE, related_name="+")
    fetched_at = models.DateTimeField(null=True)
    fetch_problem = models.CharField(max_length=500, blank=True)
    checked_at = models.DateTimeField(null=True)
    findings = models.JSONField(default=list, blank=True)

    def __str__(self) -> str:
        return self.target.repository


class Study(Record):
    target = models.ForeignKey(Target, on_delete=models.CASCADE, related_name="studies")
    slug = models.SlugField(max_length=50, default=DEFAULT_STUDY)
    definitions = models.JSONField(default=list, blank=True)
    route_patterns = models.JSONField(default=list, blank=True)
    kept_properties = models.JSONField(
        default=list, blank=True, help_text="Those that events keep besides the default ones."
    )

    class Meta:
        verbose_name_plural = "studies"
        constraints = [models.UniqueConstraint(fields=["target", "slug"], name="study_per_slug")]

    def __str__(self) -> str:
        return self.slug

    @property
    def tasks(self) -> list[StudyTask]:
        return [StudyTask.model_validate(definition) for definition in self.definitions]

    @property
    def task_set_hash(self) -> str:
        return task_set_hash(self.tasks)


class Purpose(models.TextChoices):
    IMPLEMENTER = "implementer", "The coding agent"
    VALIDATION = "validation", "Set-up and validation commands"


class Variable(Record):
    target = models.ForeignKey(Target, on_delete=models.CASCADE, related_name="variables")
    purpose = models.CharField(max_length=12, choices=Purpose)
    name = models.CharField(max_length=80)
    encrypted_value = models.TextField(editable=False)

    class Meta:
        ordering = ["purpose", "name"]
        constraints = [
            models.UniqueConstraint(fields=["target", "purpose", "name"], name="one_variable")
        ]

    def __str__(self) -> str:
        return self.name


class DeploymentQuerySet(models.QuerySet["Deployment"]):
    def current(self) -> "Deployment | None":
        return self.first()

    def at(self, moment: datetime) -> "Deployment | None":
        return self.filter(verified_at__lte=moment).first()


class Deployment(Record):
    """A commit that production itself reported.

    Each opens a measurement cycle, unless the target measures by period: then only one that
    carries a release does, or one that an operator chooses.
    """

    target = models.ForeignKey(Target, on_delete=models.CASCADE, related_name="deployments")
    commit_sha = models.CharField(max_length=64)
    app_version = models.CharField(max_length=80)
    verified_at = models.DateTimeField()

    objects = DeploymentQuerySet.as_manager()

    class Meta:
        ordering = ["-verified_at", "-pk"]
        indexes = [models.Index(fields=["target", "-verified_at"])]

    def __str__(self) -> str:
        return self.app_version
