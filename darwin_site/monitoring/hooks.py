from darwin_site.registry import Hook

collectors = Hook()
"""Functions that yield metrics, made from rows with `metrics.gauge` and `metrics.counter`."""
