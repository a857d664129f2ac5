from django.contrib import admin

from darwin_site.audit.admin import ReadOnlyAdmin
from mutations.targets.models import Connection, Deployment, Study, Target, Variable


@admin.register(Target)
class TargetAdmin(ReadOnlyAdmin[Target]):
    """Targets are edited on their Setup page, which checks the repository."""

    list_display = ["name", "slug", "production_url", "repository", "production_problem"]
    search_fields = ["name", "slug"]


@admin.register(Connection)
class ConnectionAdmin(ReadOnlyAdmin[Connection]):
    list_display = ["target", "fetched_at", "fetch_problem", "checked_at"]
    list_filter = ["target"]


@admin.register(Study)
class StudyAdmin(ReadOnlyAdmin[Study]):
    list_display = ["slug", "target", "task_set_hash"]
    list_filter = ["target"]


@admin.register(Deployment)
class DeploymentAdmin(ReadOnlyAdmin[Deployment]):
    list_display = ["app_version", "target", "commit_sha", "verified_at"]
    list_filter = ["target"]
    search_fields = ["app_version", "commit_sha"]


@admin.register(Variable)
class VariableAdmin(ReadOnlyAdmin[Variable]):
    list_display = ["name", "target", "purpose"]
    list_filter = ["target"]
