"""CPU time of a first command and of a restore, against replaying every migration.

uv run python -m benchmarks.first_start
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path


def cpu_seconds(home: Path, *arguments: object) -> float:
    command = [sys.executable, "-m", "darwin_site", *map(str, arguments)]
    variables = {"DARWIN_HOME": str(home), "DATABASE_URL": "", "REDIS_URL": ""}
    before = os.times()
    subprocess.run(command, env=os.environ | variables, check=True, capture_output=True)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        replayed, home, restored, backup = (Path(scratch, name) for name in "abcd")
        baseline = cpu_seconds(replayed, "migrate", "--skip-checks")
        times = {"Replaying the migrations": baseline}
        times["First command"] = cpu_seconds(home, "audit", "verify")
        cpu_seconds(home, "target", "add", "shop")
        cpu_seconds(home, "backup", backup)
        times["Restore"] = cpu_seconds(restored, "restore", backup)
    for name, seconds in times.items():
        print(f"{name:<26}{seconds:6.1f} s{seconds / baseline:7.2f}")


if __name__ == "__main__":
    main()
