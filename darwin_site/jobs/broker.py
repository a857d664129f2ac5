"""The embedded broker: kombu's filesystem transport, made safe for several processes."""

import time
import uuid
from pathlib import Path
from typing import Any

from kombu.transport import filesystem
from kombu.utils.json import dumps


class Channel(filesystem.Channel):
    # Only fanout needs the shared routing files, which processes can read half written.
    supports_fanout = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        Path(self.data_folder_out).mkdir(mode=0o700, exist_ok=True)

    def _put(self, queue: str, payload: Any, **kwargs: Any) -> None:  # type: ignore[override]
        # kombu writes in place, so a worker could pick up an empty message and crash on it.
        draft = Path(self.data_folder_out, f"{time.time_ns()}_{uuid.uuid4()}.draft")
        draft.write_text(dumps(payload))
        draft.rename(draft.with_suffix(f".{queue}.msg"))


class Transport(filesystem.Transport):
    Channel = Channel
