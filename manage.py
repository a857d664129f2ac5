#!/usr/bin/env python
from darwin_site.cli import main

if __name__ == "__main__":
    main()
