"""A new employee's questions, put to Clef's handbook (github.com/clef/handbook).

uv run python -m benchmarks.handbook PATH
"""

import argparse
import json
from pathlib import Path

from benchmarks.scratch_vault import Guest, add_folder, scratch_vault


def put(guest: Guest, path: Path) -> None:
    questions = json.loads(path.read_text())
    right = declined = 0
    for each in questions["covered"]:
        asked = guest.ask(each["question"])
        if any(expected in asked.quote for expected in each["expected"]):
            right += 1
        else:
            print(f"Missed: {each['question']} ({asked.outcome}, {asked.first}) {asked.quote!r}")
    for question in questions["uncovered"]:
        asked = guest.ask(question)
        if asked.outcome == "not_found":
            declined += 1
        else:
            print(f"Not declined: {question} ({asked.outcome}) {asked.quote!r}")
    print(f"{path.name}: answered {right} of {len(questions['covered'])}", end=", ")
    print(f"declined {declined} of {len(questions['uncovered'])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    folder = parser.parse_args().path
    with scratch_vault() as guest:
        add_folder(folder)
        for path in sorted(Path(__file__).parent.glob("handbook_questions*.json")):
            put(guest, path)


if __name__ == "__main__":
    main()
