"""The contracts that come with Darwin."""

import json
from pathlib import Path
from typing import Any

from darwin_site.errors import Refusal

FOLDER = Path(__file__).parent / "samples" / "evals" / "contracts"


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.json"))


def read(name: str) -> dict[str, Any]:
    if name not in names():
        raise Refusal("unknown_sample", f"The samples are {', '.join(names())}.")
    return dict(json.loads((FOLDER / f"{name}.json").read_bytes()))
