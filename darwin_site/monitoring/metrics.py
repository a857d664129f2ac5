"""Prometheus metrics. They come from rows, so every process on every host gives the same ones."""

from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import version
from itertools import groupby
from typing import Any

from django.db import Error
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from darwin_site.jobs.health import broker
from darwin_site.monitoring import traffic
from darwin_site.monitoring.hooks import collectors
from darwin_site.monitoring.models import RequestCount
from darwin_site.outages import explain, free_bytes

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Rows = Iterable[Sequence[Any]]
"""Each holds the values of the labels, then the number."""


def gauge(name: str, meaning: str, rows: Rows, *, by: Sequence[str] = ()) -> Metric:
    return _filled(GaugeMetricFamily(f"darwin_{name}", meaning, labels=by), rows)


def counter(name: str, meaning: str, rows: Rows, *, by: Sequence[str] = ()) -> Metric:
    return _filled(CounterMetricFamily(f"darwin_{name}", meaning, labels=by), rows)


def exposition() -> bytes:
    return generate_latest(_Installation())


class _Installation(Collector):
    def collect(self) -> Iterator[Metric]:
        yield gauge("build_info", "Always 1.", [(version("darwin-dashboard"), 1)], by=["version"])
        yield gauge("disk_free_bytes", "Room left in DARWIN_HOME.", [(free_bytes(),)])
        yield gauge("broker_up", "1 if the broker answers.", [(broker().status == "ok",)])
        try:
            stored = [_requests(), *(metric for collect in collectors for metric in collect())]
        except Error as error:
            if not explain(error):
                raise
            stored = []
        yield gauge("database_up", "1 if the database answers.", [(bool(stored),)])
        yield from stored


def _filled(family: GaugeMetricFamily | CounterMetricFamily, rows: Rows) -> Metric:
    for *labels, value in rows:
        family.add_metric([str(label) for label in labels], float(value))
    return family


def _requests() -> Metric:
    family = HistogramMetricFamily(
        "darwin_request_seconds", "How long requests took.", labels=["area", "status"]
    )
    counts = RequestCount.objects.order_by("area", "status")
    for labels, group in groupby(counts, lambda row: (row.area, row.status)):
        rows = list(group)
        buckets = [
            (str(limit / 1_000), sum(row.count for row in rows if 0 < row.within_ms <= limit))
            for limit in traffic.BUCKETS_MS
        ]
        buckets.append(("+Inf", sum(row.count for row in rows)))
        family.add_metric(labels, buckets, sum(row.seconds for row in rows))
    return family
