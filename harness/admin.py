from django.contrib import admin

from darwin_site.audit.admin import ReadOnlyAdmin
from harness.models import Approval, Attempt, Replay, Run, Secret, Skill, TaskContract


@admin.register(TaskContract)
class TaskContractAdmin(ReadOnlyAdmin[TaskContract]):
    list_display = ["slug", "goal", "added_by", "created_at"]
    list_select_related = ["added_by"]
    search_fields = ["slug", "goal", "=hash"]


@admin.register(Secret)
class SecretAdmin(ReadOnlyAdmin[Secret]):
    list_display = ["name", "set_by", "set_at"]
    list_select_related = ["set_by"]
    search_fields = ["name"]


@admin.register(Approval)
class ApprovalAdmin(ReadOnlyAdmin[Approval]):
    list_display = ["public_id", "contract", "skill", "state", "granted_by", "expires_at"]
    list_select_related = ["contract", "skill", "granted_by"]
    search_fields = ["=public_id", "contract__slug"]


@admin.register(Run)
class RunAdmin(ReadOnlyAdmin[Run]):
    list_display = ["public_id", "contract", "status", "model_calls", "cost", "created_at"]
    list_filter = ["status"]
    search_fields = ["=public_id", "contract__slug"]


@admin.register(Attempt)
class AttemptAdmin(ReadOnlyAdmin[Attempt]):
    list_display = ["__str__", "run", "kind", "passed", "steps", "reason_code"]
    list_filter = ["kind", "passed"]
    search_fields = ["=run__public_id"]


@admin.register(Skill)
class SkillAdmin(ReadOnlyAdmin[Skill]):
    list_display = ["slug", "status", "simulated", "base_url", "next_replay_at"]
    list_filter = ["status", "simulated"]
    search_fields = ["slug"]


@admin.register(Replay)
class ReplayAdmin(ReadOnlyAdmin[Replay]):
    list_display = ["public_id", "skill", "status", "base_url", "scheduled", "created_at"]
    list_filter = ["status", "scheduled"]
    search_fields = ["=public_id", "skill__slug"]
