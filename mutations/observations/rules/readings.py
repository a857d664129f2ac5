"""A person's sessions in order, under each choice of their versions, and what is known of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutations.observations.rules.attempts import IDLE_MS
from mutations.observations.rules.columns import (
    Coded,
    EventColumns,
    Ints,
    Mask,
    changes,
    distinct,
    latest,
    objects,
    portions,
    runs,
)
from mutations.observations.rules.events import IDENTIFIED
from mutations.observations.rules.exposures import EXPOSED
from mutations.observations.rules.properties import OF_A_VISIT, VISITOR, PropertyHistory

MAX_JOINED_VERSIONS = 5
"""A session that spans more counts as a session of its own in each."""

Known = tuple[tuple[str, str], ...]
"""Properties, in a form that can be hashed."""


@dataclass(frozen=True)
class RecordedEvents(EventColumns):
    """All the events of some people, in any order."""

    person: Coded[str]
    session: Coded[str]
    part: Coded[str]
    version: Coded[str]
    sequence: Ints
    id: NDArray[np.bytes_]
    viewport: Coded[str]
    properties: Coded[str]
    value: NDArray[np.float64]
    """NaN where there is none."""
    imported: Mask
    coarse_routes: Mask
    """Stored when routes kept no small number and no step's name."""
    incomplete: Mask
    """Darwin refused an event of its session, which has not come again."""

    def by_people(self, size: int) -> Iterator["RecordedEvents"]:
        """About so many at a time, in order: by person, their earliest session first."""
        firsts, sessions = distinct(self.person.codes, self.session.codes)
        began = np.full(len(firsts), 2**62)
        np.minimum.at(began, sessions, self.at)
        names = np.array(list(self.session[firsts]), bytes)
        places = np.argsort(np.lexsort((names, began, self.person.codes[firsts])))
        keys = places[sessions] << 31 | self.sequence
        order = np.argsort(keys, kind="stable")
        is_tied = ~changes(keys[order])
        is_tied[:-1] |= is_tied[1:]
        tied = order[is_tied]
        order[is_tied] = tied[np.lexsort((self.id[tied], self.at[tied], keys[tied]))]
        before = latest(changes(self.person.codes[order]))
        return (self[order[some]] for some in portions(before, size))


class _Part(NamedTuple):
    """A session under only some of its versions."""

    whole: int
    positions: Ints
    joined: list[str] | None
    apart: list[str]


class Readings:
    """Each is a session or, since a selection may hold any of its versions, some of its parts.

    The whole sessions come first. `events` has each reading's events from `start` up to `stop`.
    """

    def __init__(self, events: RecordedEvents) -> None:
        """`events` are in order."""
        self._recorded = events
        self._begins = changes(events.person.codes, events.session.codes)
        order, begins = _within_limit(events, self._begins)
        starts, stops = runs(begins)
        is_visit = np.logical_or.reduceat(~events.type.among([IDENTIFIED, EXPOSED])[order], starts)
        spanning = np.logical_or.reduceat(changes(events.version.codes[order]) & ~begins, starts)
        self.wholes = len(starts)
        joined, parts = np.full(self.wholes, None), list[_Part]()
        for whole in np.flatnonzero(spanning & is_visit).tolist():
            own = order[starts[whole] : stops[whole]]
            joined[whole] = sorted(set(events.version[own]))
            parts += _parts(whole, own, events.version[own], joined[whole])
        self.whole = np.array([*range(self.wholes), *(part.whole for part in parts)])
        """Which whole session each is, or is a part of."""
        self.is_visit = is_visit[self.whole]
        """Not one that only says who somebody is, or which variant they were given."""
        self.joined = objects([*joined, *(part.joined for part in parts)])
        """The versions of a reading that has several."""
        self.apart = objects([*[None] * self.wholes, *(part.apart for part in parts)])
        """The versions of its session that a part lacks."""
        self._order = np.concatenate([order, *(part.positions for part in parts)])
        self.events = events[self._order] if parts or begins is not self._begins else events
        sizes = np.append(stops - starts, [len(part.positions) for part in parts]).astype(np.int64)
        self.stop = np.cumsum(sizes)
        self.start = self.stop - sizes
        self.of_event = np.repeat(np.arange(len(sizes)), sizes)
        self.person = self.events.person[self.start]
        self.imported = self._anywhere(events.imported)
        self.coarse_routes = self._anywhere(events.coarse_routes)
        self.incomplete = self._anywhere(events.incomplete)

    def _anywhere(self, flag: Mask) -> Mask:
        """Whether any event of each reading's session has it, under whichever version."""
        starts = np.flatnonzero(self._begins)
        sessions = np.searchsorted(starts, self._order[self.start], "right") - 1
        found: Mask = np.logical_or.reduceat(flag, starts)[sessions]
        return found

    def lowest_part(self) -> Ints:
        """An event of each reading's part with the lowest id, which stands for them all."""
        chosen, events = self.start.copy(), self.events
        for reading in np.flatnonzero(self.joined.astype(bool)):
            own = slice(self.start[reading], self.stop[reading])
            parts = zip(
                events.part[own], events.version[own], range(own.start, own.stop), strict=True
            )
            chosen[reading] = min(parts)[-1]
        return chosen

    def first_lasting_properties(self) -> dict[int, Known]:
        """By the code of each person who has several sessions."""
        events = self._recorded
        people, packed = events.person.codes, events.properties
        has_several = np.bincount(people[self._begins]) > 1
        stated = np.flatnonzero(changes(people, packed.codes) & (packed.codes > 0))
        stated = stated[has_several[people[stated]]]
        stated = stated[distinct(people[stated], packed.codes[stated])[0]]
        texts, (starts, stops) = tuple(packed[stated]), runs(changes(people[stated]))
        own = map(texts.__getitem__, map(slice, starts.tolist(), stops.tolist()))
        return dict(zip(people[stated[starts]].tolist(), map(_first_lasting, own), strict=True))


class KnownProperties:
    """What is known of the person at each event of their readings."""

    def __init__(self, readings: Readings, counts: Mask) -> None:
        """Only the events that `counts` marks are believed."""
        packed, self._reading = readings.events.properties, readings.of_event
        stated = np.flatnonzero(counts & (packed.codes > 0))
        self._changes = stated[changes(self._reading[stated], packed.codes[stated])]
        edges = np.searchsorted(self._changes, [0, *readings.stop]).tolist()
        texts = tuple(packed[self._changes])
        stating = list(map(texts.__getitem__, map(slice, edges, edges[1:])))
        earlier = list(_earlier(readings, stating))
        # A reading has a state from its beginning, and one more after each change.
        self._states = Coded.of(
            state
            for own, whole in zip(stating, readings.whole.tolist(), strict=True)
            for state in _states(own, *earlier[whole])
        )

    def at(self, readings: Ints, positions: Ints) -> Coded[Known]:
        return self._states[readings + np.searchsorted(self._changes, positions, "right")]


def _earlier(readings: Readings, stating: list[tuple[str, ...]]) -> Iterator[tuple[Known, str]]:
    """For each whole session, what was known before it, and whether its visitor is new."""
    lasting, wholes = readings.first_lasting_properties(), slice(readings.wholes)
    times, previous = readings.events.at, None
    arrival: Known
    for person, is_visit, began, ended, own in zip(
        readings.person.codes[wholes].tolist(),
        readings.is_visit[wholes].tolist(),
        times[readings.start[wholes]].tolist(),
        (times[readings.stop[wholes] - 1] + IDLE_MS).tolist(),
        stating,
        strict=False,
    ):
        if person != previous:
            previous, known, arrival = person, lasting.get(person, ()), ()
            first_visit_ends = visit_ends = 0
        if not is_visit:
            yield known, ""
            known = _left_by(own, known)[0]
            continue
        if began < visit_ends:
            known += arrival
        is_new = not first_visit_ends or began < first_visit_ends  # or in another tab of that visit
        yield known, "new" if is_new else "returning"
        if ended > visit_ends:
            visit_ends = ended
        if is_new and ended > first_visit_ends:
            first_visit_ends = ended
        known, arrival = _left_by(own, known)


@lru_cache(maxsize=8_192)
def _states(packed: tuple[str, ...], earlier: Known, visitor: str) -> list[Known]:
    history = PropertyHistory(packed, dict(earlier))
    return [(*history.at(at).items(), (VISITOR, visitor)) for at in range(-1, len(packed))]


@lru_cache(maxsize=8_192)
def _left_by(packed: tuple[str, ...], earlier: Known) -> tuple[Known, Known]:
    """What lasts to the next visit, and how this one began."""
    history = PropertyHistory(packed, dict(earlier))
    return tuple(history.lasting().items()), tuple(history.arrival.items())


@lru_cache(maxsize=8_192)
def _first_lasting(packed: tuple[str, ...]) -> Known:
    """Not those of a visit, or a campaign that brings people back would seem to win them all."""
    first = PropertyHistory(packed, {}).at(-1)
    return tuple((name, value) for name, value in first.items() if name not in OF_A_VISIT)


def _parts(whole: int, own: Ints, versions: Coded[str], names: list[str]) -> Iterator[_Part]:
    for size in range(1, len(names)):
        for kept in combinations(names, size):
            apart = [name for name in names if name not in kept]
            yield _Part(whole, own[versions.among(kept)], list(kept) if size > 1 else None, apart)


def _within_limit(events: RecordedEvents, begins: Mask) -> tuple[Ints, Mask]:
    """An order in which a session of too many versions is divided, and where each then begins."""
    sessions = latest(begins)
    if not (changes(events.version.codes) & ~begins).any():
        return np.arange(len(begins)), begins
    firsts, parts = distinct(sessions, events.version.codes)
    is_divided = np.bincount(sessions[firsts])[sessions] > MAX_JOINED_VERSIONS
    pieces = np.where(is_divided, firsts[parts], sessions)
    order = np.argsort(pieces, kind="stable")
    return order, changes(pieces[order])
