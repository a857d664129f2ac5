"""When a rate has clearly fallen, with which version, and when it has recovered.

A site's own drift is one figure that adds to chance. docs/reference/alerts.md has the rule.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np

from mutations.alerts.rules.periods import NEWS_MS
from mutations.alerts.rules.shares import Share, angle, standard_errors
from mutations.observations.rules import rates
from mutations.observations.rules.columns import Ints, Mask
from mutations.observations.rules.events import DAY_MS
from mutations.observations.rules.windows import HOUR_MS

FEWEST_PEOPLE = 20

CLEAR = 4.5
CLEAR_WITHOUT_A_VERSION = 5.25
"""In standard errors. Any hour could be a beginning, so there are more ways to be unlucky."""
_STRICTER = np.array([0, 1.0, 0])
"""For each baseline. The latest attempts alone may be those of an unusually good day."""
RECOVERED = COSTLY = 3.0

_LOOKS = np.geomspace(FEWEST_PEOPLE, 4_000, 36).round().astype(np.int64)
"""After so many attempts a beginning is judged. By the last, drift outweighs chance."""
_RECOVERY_LOOKS = (40, 80, 160, 320, 640, 1_280)
_LATEST = 300
_WEEK_MS = 7 * DAY_MS
_USUAL_DRIFT, _LEAST_DRIFT, _MORE_THAN_DRIFT = 0.04, 0.025, 0.3
"""Near a rate of a half, 0.04 is four points."""
_WEIGHT_OF_USUAL_DRIFT = 6
_BLOCK, _BLOCK_MS, _FEWEST_BLOCKS = 100, 4 * HOUR_MS, 8
_QUARTILE_OF_DIFFERENCES = 0.4506
"""Between two draws from a standard normal distribution."""
_AS_LIKELY, _FAR_LIKELIER = 3.0, 7.0
"""Differences in log likelihood."""
_SERVED_SHARE, _CANARY_SHARE = 0.2, 0.05
_LEAST_PATIENCE_MS = 60_000


@dataclass(frozen=True)
class Attempts:
    """At one task, in the order in which they began. People and versions are numbers."""

    row: Ints
    """Lets the caller find what else it knows of an attempt."""
    began_ms: Ints
    last_ms: Ints
    duration_ms: Ints
    person: Ints
    version: Ints
    imported: Mask
    finished: Mask
    good: Mask
    """It succeeded or, where a friction is watched, it did not meet that."""

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, which: Any) -> Self:
        return type(self)(*(getattr(self, one.name)[which] for one in fields(self)))

    def share(self, good: Mask | None = None) -> Share:
        """Each person has one vote, by their first attempt."""
        _, firsts = np.unique(self.person, return_index=True)
        return Share(int((self.good if good is None else good)[firsts].sum()), len(firsts))


class Drift(NamedTuple):
    """How much a rate moves by itself, beyond chance."""

    over_days: float = _USUAL_DRIFT
    over_hours: float = _LEAST_DRIFT


@dataclass(frozen=True)
class Fall:
    before: Attempts
    after: Attempts
    """Both are finished."""
    version: int
    """The likeliest to have brought it or, with no suspects, the one that was running."""
    suspects: tuple[int, ...] = ()
    """In order of arrival. They are several where each was too short-lived to be judged alone."""
    previous: int | None = None
    """What ran before the suspects."""

    @property
    def began_ms(self) -> int:
        return int(self.after.began_ms.min())


def find_fall(attempts: Attempts, now_ms: int, since_ms: int = 0) -> Fall | None:
    """The clearest fall that began after `since_ms`, among attempts that were not imported."""
    if attempts.imported.all():
        return None
    by_time = _capped(_current(attempts))
    by_time = by_time[_is_telling(by_time, now_ms)]
    if len(by_time) < 2 * FEWEST_PEOPLE or by_time.imported.all():
        return None
    by_version = by_time[np.argsort(_arrivals(by_time), kind="stable")]
    live = by_time[~by_time.imported]
    drift = _drift(by_time)
    # An import may count in another way, so only a new version is compared with one.
    ways = (
        (by_version, _version_starts(by_version, since_ms), CLEAR),
        (live, _hour_starts(live, since_ms), CLEAR_WITHOUT_A_VERSION),
    )
    for ordered, starts, clear in ways:
        for before, after in _clear_falls(ordered, starts, clear, drift, now_ms):
            if fall := _located(by_time, before, after, since_ms):
                return fall
    return None


def recovery(
    attempts: Attempts, now_ms: int, usual: Share, fallen: Share, began_ms: int, version: int | None
) -> Share | None:
    """The latest people, once they are clearly above the fall and most of the way back."""
    attempts = _capped(_current(attempts))
    if not len(attempts):
        return None
    drift, arrivals = _drift(attempts[attempts.finished]).over_days, _arrivals(attempts)
    is_old_enough = attempts.began_ms <= now_ms - _patience(attempts)
    kept = (attempts.began_ms >= began_ms) & ~attempts.imported & is_old_enough
    # While a canary still runs, the others' success says nothing of it. After a rollback it does.
    affected = arrivals >= arrivals[attempts.version == version].min(initial=2**62)
    if kept.any() and affected[kept][-_LATEST // 3 :].mean() >= _CANARY_SHARE:
        kept &= affected
    since = attempts[kept]
    for size in _RECOVERY_LOOKS:
        latest = since[-size:]
        share = latest.share(latest.good & latest.finished)
        if (
            share.size >= FEWEST_PEOPLE
            and share.rate >= usual.rate - (usual.rate - fallen.rate) / 3
            and standard_errors(share, fallen, drift**2) >= RECOVERED
        ):
            return latest[latest.finished].share()
    return None


def costs_lately(attempts: Attempts, met: Mask, now_ms: int) -> bool:
    """Whether those who met a friction in the last hours clearly finished less than the others.

    A friction's own cost waits for attempts to be rated, which is too long for an alert.
    """
    lately = attempts.finished & (attempts.began_ms >= now_ms - _BLOCK_MS)
    lately &= attempts.began_ms <= now_ms - _patience(attempts)
    shares = attempts[lately & ~met].share(), attempts[lately & met].share()
    is_enough = min(share.size for share in shares) >= FEWEST_PEOPLE
    return is_enough and bool(standard_errors(*shares, 0) >= COSTLY)


def _arrivals(attempts: Attempts) -> Ints:
    """For each attempt, the position of the first on its version."""
    _, firsts, which = np.unique(attempts.version, return_index=True, return_inverse=True)
    return firsts[which]


def _current(attempts: Attempts) -> Attempts:
    """Without old tabs: attempts on an earlier version, in an hour when a later one was served.

    The very first attempts stay, since a version that began beside another has no other baseline.
    """
    size, arrivals = len(attempts), _arrivals(attempts)
    _, hours, totals = np.unique(
        attempts.began_ms // HOUR_MS, return_inverse=True, return_counts=True
    )
    pairs, counts = np.unique(hours * size + arrivals, return_counts=True)
    served = pairs[counts >= _SERVED_SHARE * totals[pairs // size]]
    newest = np.zeros(len(totals), np.int64)
    np.maximum.at(newest, served // size, served % size)
    is_early = np.arange(size) < np.maximum(newest[hours], _LATEST)
    return attempts[(arrivals >= newest[hours]) | is_early]


def _capped(attempts: Attempts) -> Attempts:
    """Of somebody with far more attempts than the others, only a few, evenly spread."""
    _, who, counts = np.unique(attempts.person, return_inverse=True, return_counts=True)
    most = rates.cap(dict(enumerate(np.bincount(counts).tolist())), rates.LOWEST_CAP)
    kept = np.ones(len(attempts), bool)
    for heavy in np.flatnonzero(counts > most):
        own = np.flatnonzero(who == heavy)
        kept[own] = False
        kept[own[np.linspace(0, len(own) - 1, most).astype(int)]] = True
    return attempts[kept]


def _patience(attempts: Attempts) -> int:
    """How long nearly every success takes."""
    durations = attempts.duration_ms[attempts.good & attempts.finished]
    return max(_LEAST_PATIENCE_MS, int(np.quantile(durations, 0.95)) if len(durations) else 0)


def _is_telling(attempts: Attempts, now_ms: int) -> Mask:
    """Successes end sooner than most failures, and later than some.

    So an attempt counts only once it has had time to succeed. If it is unfinished then, and the
    person is still at it, it gets the benefit of the doubt. If they are not, it waits.
    """
    limit = now_ms - _patience(attempts)
    return (attempts.began_ms <= limit) & (attempts.finished | (attempts.last_ms > limit))


def _drift(attempts: Attempts) -> Drift:
    """Between any two stretches of some hours, and between one and the next."""
    hours = np.flatnonzero(np.diff(attempts.began_ms // _BLOCK_MS)) + 1
    edges = [0]
    for edge in (*hours.tolist(), len(attempts)):
        if edge - edges[-1] >= _BLOCK:
            edges.append(edge)
    if (blocks := len(edges) - 1) < _FEWEST_BLOCKS:
        return Drift()
    goods = np.diff(np.append(0, np.cumsum(attempts.good))[edges])
    angles, variances = angle(goods, np.diff(edges))
    chance, pairs = variances.mean(), np.subtract.outer(angles, angles)[np.triu_indices(blocks, 1)]
    # A small stretch shows mostly chance, and stretches of one day share its drift.
    telling = (blocks - 1) * (_USUAL_DRIFT**2 / (_USUAL_DRIFT**2 + chance)) ** 2
    days, usual = min(telling, np.ptp(attempts.began_ms) / DAY_MS), Drift()
    return Drift(
        _spread(pairs, chance, days, usual.over_days),
        _spread(np.diff(angles), chance, telling, usual.over_hours),
    )


def _spread(differences: Any, chance: float, weight: float, usual: float) -> float:
    """It is read from the smaller differences, which a real change leaves alone."""
    sizes = np.abs(differences)
    if not len(sizes := sizes[sizes < _MORE_THAN_DRIFT]):
        return usual
    seen = max(0, (np.quantile(sizes, 0.25) / _QUARTILE_OF_DIFFERENCES) ** 2 - chance)
    variance = np.average([usual**2, seen], weights=[_WEIGHT_OF_USUAL_DRIFT, weight])
    return max(_LEAST_DRIFT, float(np.sqrt(variance)))


def _version_starts(by_version: Attempts, since_ms: int) -> Ints:
    starts = np.flatnonzero(np.diff(by_version.version)) + 1
    return starts[~by_version.imported[starts] & (by_version.began_ms[starts] >= since_ms)]


def _hour_starts(by_time: Attempts, since_ms: int) -> Ints:
    starts = np.flatnonzero(np.diff(by_time.began_ms // HOUR_MS)) + 1
    return starts[by_time.began_ms[starts] >= since_ms]


def _clear_falls(
    ordered: Attempts, starts: Ints, clear: float, drift: Drift, now_ms: int
) -> Iterator[tuple[Attempts, Attempts]]:
    """What follows each start, beside the week, the latest attempts and the hours before it.

    The second notices that a recent gain has been lost. The third is for a busy task's first hours,
    in which the rate has had little time to drift. All are judged at once by their attempts, and
    the few that pass are judged again by their people, so that no one person makes a fall.
    """
    starts = starts[starts >= FEWEST_PEOPLE]
    times, moments = np.sort(ordered.began_ms), ordered.began_ms[starts]
    earlier = np.searchsorted(times, moments)
    spans = np.array([[_WEEK_MS], [0], [_BLOCK_MS]])
    in_span = earlier - np.searchsorted(times, moments - spans)
    lengths = np.minimum(starts, np.maximum(in_span, _LATEST))
    days = np.clip((moments - times[np.maximum(0, earlier - lengths)]) / DAY_MS, 1, 7)
    drifts = np.array([[drift.over_days], [drift.over_days], [drift.over_hours]]) ** 2
    drifts = drifts * (1 + 1 / days)

    known = ordered.good & ordered.finished
    hoped = ordered.good | ~ordered.finished | ordered.imported
    knowns, hopes = np.append(0, np.cumsum(known)), np.append(0, np.cumsum(hoped))
    ends = np.minimum(starts[:, None] + _LOOKS, len(ordered))
    sizes = ends - starts[:, None]
    scores = standard_errors(
        ((knowns[starts] - knowns[starts - lengths])[..., None], lengths[..., None]),
        (hopes[ends] - hopes[starts, None], sizes),
        drifts[..., None],
    )
    last_ms = ordered.began_ms[ends - 1]
    scores *= (sizes >= FEWEST_PEOPLE) & (last_ms >= now_ms - NEWS_MS)
    is_busy = ordered.began_ms[starts - lengths[-1]] >= moments - _BLOCK_MS
    scores[-1] *= is_busy[:, None] & (last_ms <= moments[:, None] + _BLOCK_MS)
    best = scores.max(axis=2, initial=0) - _STRICTER[:, None]
    for baseline, n in sorted(np.argwhere(best >= clear), key=lambda at: -best[tuple(at)]):
        before = slice(starts[n] - lengths[baseline, n], starts[n])
        after = slice(starts[n], ends[n, scores[baseline, n].argmax()])
        shares = ordered[before].share(known[before]), ordered[after].share(hoped[after])
        is_enough = min(share.size for share in shares) >= FEWEST_PEOPLE
        score = standard_errors(*shares, drifts[baseline, n]) - _STRICTER[baseline]
        if is_enough and score >= clear:
            yield ordered[before], ordered[after]


def _located(by_time: Attempts, before: Attempts, after: Attempts, since_ms: int) -> Fall | None:
    """Where it most likely began: with one of the versions, or at a moment when none arrived."""
    by_time, since_ms = by_time[by_time.finished], max(since_ms, int(before.began_ms.min()))
    upto = by_time[by_time.began_ms <= after.began_ms.max()]
    usual, fallen = (_rate(side[side.finished]) for side in (before, after))
    odds = np.where(upto.good, np.log(fallen / usual), np.log((1 - fallen) / (1 - usual)))

    def evidence_from(order: Ints) -> Any:
        return np.cumsum(odds[order][::-1])[::-1]

    in_time = np.where(
        (upto.began_ms >= since_ms) & ~upto.imported, evidence_from(np.arange(len(upto))), -np.inf
    )
    order = np.argsort(_arrivals(upto), kind="stable")
    by_version = upto[order]
    starts = _version_starts(by_version, since_ms)
    evidence = evidence_from(order)[starts]
    if evidence.max(initial=-np.inf) <= in_time.max() - _FAR_LIKELIER:
        start = int(in_time.argmax())
        running = int(np.bincount(upto.version[start:][:FEWEST_PEOPLE]).argmax())
        return _fall(Fall(_baseline(upto[:start], before), upto[start:], running))
    start = starts[evidence.argmax()]
    likely = starts[evidence >= evidence.max() - _AS_LIKELY]
    suspects = by_version.version[starts[(starts >= likely[0]) & (starts <= likely[-1])]]
    lead_up = upto[: order[likely[0]]].version[-FEWEST_PEOPLE:]
    return _fall(
        Fall(
            _baseline(by_version[:start], before),
            by_version[start:],
            int(by_version.version[start]),
            tuple(suspects.tolist()),
            _newest(upto, lead_up),
        )
    )


def _rate(attempts: Attempts) -> float:
    """Never 0 or 1."""
    return float((attempts.good.sum() + 0.5) / (len(attempts) + 1))


def _baseline(earlier: Attempts, before: Attempts) -> Attempts:
    return earlier[-len(before) :]


def _newest(by_time: Attempts, versions: Ints) -> int:
    return int(by_time.version[_arrivals(by_time)[np.isin(by_time.version, versions)].max()])


def _fall(fall: Fall) -> Fall | None:
    before, after = fall.before.share(), fall.after.share()
    return fall if after.size and before.rate > after.rate else None
