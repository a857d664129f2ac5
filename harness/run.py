"""`python -m harness.run` is `darwin harness run`."""

import sys

from darwin_site.cli import main

if __name__ == "__main__":
    sys.argv[1:1] = ["harness", "run"]
    main()
