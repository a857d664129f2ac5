from harness.models.approvals import Approval
from harness.models.contracts import Secret, TaskContract
from harness.models.runs import ACTIVE, Attempt, AttemptKind, Run, RunStatus, Traced
from harness.models.skills import Health, Replay, Skill, SkillStatus

__all__ = [
    "ACTIVE",
    "Approval",
    "Attempt",
    "AttemptKind",
    "Health",
    "Replay",
    "Run",
    "RunStatus",
    "Secret",
    "Skill",
    "SkillStatus",
    "TaskContract",
    "Traced",
]
