"""What a child process may inherit."""

import os


def bare_environment() -> dict[str, str]:
    """Enough to start Python. No key or password goes with it."""
    needed = ("PYTHON", "LD_", "DYLD_")
    return {name: value for name, value in os.environ.items() if name.startswith(needed)}
