"""Finding a row by the id that a person or an agent typed."""

import re
from typing import TypeVar

from django.db.models import Model, QuerySet

from darwin_site.errors import Refusal
from harness.models import Approval, Run, Skill

M = TypeVar("M", bound=Model)


def find_run(run_id: str) -> Run:
    return _find(Run.objects.all(), "public_id", run_id)


def find_skill(skill_id: str) -> Skill:
    return _find(Skill.objects.all(), "slug", skill_id)


def find_approval(approval_id: str) -> Approval:
    return _find(Approval.objects.all(), "public_id", approval_id)


def _find(rows: QuerySet[M], field: str, wanted: str) -> M:
    if re.fullmatch(r"[a-z0-9-]{1,64}", wanted) and (row := rows.filter(**{field: wanted}).first()):
        return row
    name = rows.model._meta.model_name
    raise Refusal(f"unknown_{name}", f"No {name} has the id {wanted[:80]!a}.")
