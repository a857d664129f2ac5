"""The run record: what was asked of a provider, in ids, hashes and sizes. It holds no text."""

from typing import Literal

from intake.rules.documents import Document, Id
from intake.rules.proposals import Diagnostic

TurnPhase = Literal["collection", "review", "proposal", "repair"]
TurnStatus = Literal["queued", "loading", "sent", "valid", "failed"]


class TurnRecord(Document):
    phase: TurnPhase
    status: TurnStatus
    question_ids: tuple[Id, ...] = ()
    live_provider_used: bool = False
    prompt_sha256: str = ""
    prompt_characters: int = 0
    response_sha256: str = ""
    response_characters: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    load_ms: int | None = None
    latency_ms: int | None = None
    error_code: str = ""
    diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def is_active(self) -> bool:
        return self.status not in ("valid", "failed")

    @property
    def is_counted(self) -> bool:
        """A call counts from just before it is sent. One that never left costs nothing."""
        return self.live_provider_used or self.status == "valid"


class RunRecord(Document):
    schema_version: Literal["0.1"] = "0.1"
    profile_id: Id
    seed_id: Id
    session_id: Id
    context_id: Id
    provider: Literal["ollama", "catalogue"]
    model: str
    max_rounds: int
    turns: tuple[TurnRecord, ...] = ()

    @property
    def plans(self) -> list[TurnRecord]:
        return [turn for turn in self.turns if turn.phase in ("collection", "review")]

    @property
    def proposals(self) -> list[TurnRecord]:
        return [turn for turn in self.turns if turn.phase in ("proposal", "repair")]

    @property
    def rounds_left(self) -> int:
        return max(0, self.max_rounds - sum(turn.is_counted for turn in self.plans))

    @property
    def is_busy(self) -> bool:
        return any(turn.is_active for turn in self.turns)

    def has_valid(self, phase: TurnPhase) -> bool:
        return any(turn.phase == phase and turn.status == "valid" for turn in self.turns)
