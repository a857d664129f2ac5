"""A new employee's questions, put to Clef's handbook (github.com/clef/handbook).

uv run python -m benchmarks.handbook PATH [--questions FILE]
"""

import argparse
import json
from pathlib import Path

from benchmarks.scratch_vault import add_folder, scratch_vault


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    default = Path(__file__).with_name("handbook_questions.json")
    parser.add_argument("--questions", type=Path, default=default)
    options = parser.parse_args()
    questions = json.loads(options.questions.read_text())
    right = declined = 0
    with scratch_vault() as guest:
        add_folder(options.path)
        for each in questions["covered"]:
            asked = guest.ask(each["question"])
            if any(expected in asked.quote for expected in each["expected"]):
                right += 1
            else:
                print(
                    f"Missed: {each['question']} ({asked.outcome}, {asked.first}) {asked.quote!r}"
                )
        for question in questions["uncovered"]:
            asked = guest.ask(question)
            if asked.outcome == "not_found":
                declined += 1
            else:
                print(f"Not declined: {question} ({asked.outcome}) {asked.quote!r}")
    print(f"Answered {right} of {len(questions['covered'])}")
    print(f"Declined {declined} of {len(questions['uncovered'])}")


if __name__ == "__main__":
    main()
