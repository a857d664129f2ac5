"""Hand-made sessions, one step at a time."""

import uuid
from datetime import UTC, datetime, timedelta

START = datetime(2026, 3, 2, 9, tzinfo=UTC)
HOME = "/t/shop/observations/"


class Visit:
    def __init__(self, name="one", *, route="/home", start=START, **envelope):
        self.events = []
        self.now, self.route = start, route
        self.envelope = {
            "schemaVersion": 1,
            "studyId": "default",
            "participantId": f"person-{name}",
            "sessionId": f"session-{name}",
            "appVersion": "1.0.0",
            "source": "real_user",
            "viewport": "desktop",
            **envelope,
        }
        self.emit("page_view")

    def emit(self, kind, target=None, *, after=3_000, fields=None, **properties):
        self.now += timedelta(milliseconds=after)
        identity = f"{self.envelope}/{len(self.events)}"
        self.events.append(
            {
                **self.envelope,
                "eventId": str(uuid.uuid5(uuid.NAMESPACE_OID, identity)),
                "occurredAt": self.now.isoformat(),
                "sequence": len(self.events),
                "route": self.route,
                "eventType": kind,
                "targetId": target,
                "properties": properties,
                **(fields or {}),
            }
        )
        return self

    def click(self, target, *, times=1, after=3_000):
        for _ in range(times):
            self.emit("element_clicked", target, after=after)
        return self

    def go(self, route, kind="route_changed", *, after=3_000):
        self.route = route
        return self.emit(kind, after=after)

    def signal(self, signal, target):
        return self.emit("interaction_signal", target, after=1_000, signal=signal)

    def start(self, task="buy", **fields):
        return self.emit("task_started", fields={"taskId": task, **fields})

    def succeed(self, task="buy", **fields):
        return self.emit("task_completed", fields={"taskId": task, **fields})

    def fail(self, task="buy", **fields):
        return self.emit("task_failed", fields={"taskId": task, **fields})


def one_event(**changes):
    return {**Visit().events[0], **changes}
