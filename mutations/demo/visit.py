"""One made-up browser session: the events that the tracker sends for each thing a person does."""

import random
import uuid
from datetime import UTC, datetime, timedelta
from typing import Any

Event = dict[str, Any]

SETTLE_MS = 1_000  # how long the tracker waits for the page to answer a click
QUICK_PRESS_MS = 220


class Visit:
    def __init__(self, rng: random.Random, envelope: Event, start: datetime, pace: float) -> None:
        self.rng, self.envelope, self.pace = rng, envelope, pace
        self.start = self.now = self.task_start = start.astimezone(UTC)
        self.pointer = "mouse" if envelope["viewport"] == "desktop" else "touch"
        self.route = "/"
        self.attempt: Event = {}
        self.events: list[Event] = []
        self.emit("session_started")
        self.emit("page_view")

    def emit(self, kind: str, after_ms: int = 2, **fields: Any) -> None:
        self.now += timedelta(milliseconds=after_ms)
        self.events.append(
            {
                **self.envelope,
                "eventId": self._new_id(),
                "occurredAt": self.now.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
                "sequence": len(self.events),
                "route": self.route,
                "eventType": kind,
                **self.attempt,
                **fields,
            }
        )

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pause(self, seconds: float) -> int:
        """Milliseconds that this person takes over something that usually takes `seconds`."""
        return round(1_000 * seconds * self.pace * self.rng.lognormvariate(0, 0.35))

    def click(self, target: str, seconds: float = 2.5) -> None:
        self._press(target, self.pause(seconds), count=1, interactive=True)

    def click_in_vain(self, target: str, times: int, *, interactive: bool) -> None:
        """Quick presses that the page does not answer."""
        for count in range(1, times + 1):
            delay = QUICK_PRESS_MS if count > 1 else self.pause(3)
            self._press(target, delay, count=count, interactive=interactive)
        signal = "dead_click" if interactive else "false_affordance"
        properties = {
            "signal": "rage_click" if times >= 3 else signal,
            "count": times,
            "windowMs": QUICK_PRESS_MS * (times - 1),
            "pointerType": self.pointer,
        }
        self.emit("interaction_signal", SETTLE_MS, targetId=target, properties=properties)

    def drag_in_vain(self, target: str) -> None:
        distance = self.rng.randint(90, 380)
        properties = {"pointerType": self.pointer, "draggable": False, "distancePx": distance}
        self.emit("drag_attempted", self.pause(2), targetId=target, properties=properties)

    def refuse(self, field: str, code: str) -> None:
        properties = {"fieldId": field, "errorCode": code}
        self.emit("validation_error", targetId=field, properties=properties)

    def search(self, length: int, results: int) -> None:
        properties = {"queryLength": length, "resultCount": results}
        self.emit("search_performed", self.pause(3), properties=properties)

    def track(self, name: str) -> None:
        self.emit("custom", properties={"name": name})

    def go(self, route: str) -> None:
        previous, self.route = self.route, route
        self.emit("route_changed", properties={"fromRoute": previous})

    def go_back(self, route: str) -> None:
        properties = {"direction": "back", "fromRoute": self.route, "toRoute": route}
        self.emit("browser_navigation", self.pause(3), properties=properties)
        self.go(route)

    def start_task(self, task: str) -> None:
        self.attempt = {"taskId": task, "taskAttemptId": self._new_id()}
        self.emit("task_started")
        self.task_start = self.now

    def end_task(self, outcome: str) -> None:
        kind = "task_completed" if outcome == "success" else "task_failed"
        self.emit(kind, 0, outcome=outcome, durationMs=self._since(self.task_start))
        self.attempt = {}

    def end(self) -> None:
        self.emit("session_ended", 0, durationMs=self._since(self.start))

    def _press(self, target: str, after_ms: int, *, count: int, interactive: bool) -> None:
        properties = {
            "pointerType": self.pointer,
            "interactive": interactive,
            "clickCount": count,
            "xRatio": round(self.rng.betavariate(4, 4), 2),
            "yRatio": round(self.rng.betavariate(4, 4), 2),
        }
        self.emit("element_clicked", after_ms, targetId=target, properties=properties)

    def _new_id(self) -> str:
        return str(uuid.UUID(int=self.rng.getrandbits(128), version=4))

    def _since(self, moment: datetime) -> int:
        return (self.now - moment) // timedelta(milliseconds=1)
