"""Fuzzing Darwin's own parsers of outside input.

    uv run python -m benchmarks.fuzz [--seconds 300] [--seed 1] [--only NAME ...] [--keep FOLDER]
    uv run --with atheris python -m benchmarks.fuzz --guided ...

Each parser is given mutations of its valid samples. It must accept one or refuse it in its
declared way, in a time that fits its size. Anything else is a finding. An input is kept and mutated
further if it ends in a new way or, with --guided, if it reaches new code.
"""
