"""Visit every page that links lead to, empty, full and failed, and run axe-core on it.

    npm pack axe-core && tar xzf axe-core-*.tgz
    uv run python -m benchmarks.pages package/axe.min.js [--shots FOLDER]

Each kind of page is checked once in each state that it is met in: light and dark, at a desktop's
width and a phone's. It exits with 1 after a serious or critical finding, a page that scrolls
sideways, a script's error or a server error.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import servers


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("axe", type=Path, help="axe.min.js")
    parser.add_argument("--shots", type=Path, metavar="FOLDER", help="keep screenshots here")
    options = parser.parse_args()
    os.environ["STORY_LEARNING_ENABLED"] = "true"
    with tempfile.TemporaryDirectory() as folder:
        servers.set_up_darwin(Path(folder, "home"))

        from benchmarks.pages.states import visit_every_state  # these need Django to be set up
        from benchmarks.pages.visits import Visitor

        visitor = Visitor(options.axe.read_text(), options.shots)
        visit_every_state(visitor, Path(folder, "darwin.log"))
    print(f"{len(visitor.seen)} states of {len({view for view, _ in visitor.seen})} kinds of page")
    print(f"{len(visitor.faults)} faults")
    sys.exit(bool(visitor.faults))


main()
