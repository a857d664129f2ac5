"""Fuzzing Darwin's own parsers of outside input.

    uv run python -m benchmarks.fuzz [--seconds 300] [--seed 1] [--only NAME ...] [--keep FOLDER]

Each parser is given mutations of its valid samples. It must accept one or refuse it in its
declared way, in a time that fits its size. Anything else is a finding.
"""
