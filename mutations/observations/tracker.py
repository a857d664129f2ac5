"""The tracker as browsers receive it: the files of static/observations/tracker/ as one script."""

import gzip
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import rjsmin
from django.contrib.staticfiles import finders

_INCLUDE = re.compile(r"^ *// include (\w+\.js)$", re.MULTILINE)


class Script(NamedTuple):
    plain: bytes
    zipped: bytes


@cache
def tracker_source() -> Script:
    main = Path(str(finders.find("observations/tracker/main.js")))
    whole = _INCLUDE.sub(
        lambda line: main.with_name(line[1]).read_text("utf-8"), main.read_text("utf-8")
    )
    plain = rjsmin.jsmin(whole).encode()
    return Script(plain, gzip.compress(plain, mtime=0))
