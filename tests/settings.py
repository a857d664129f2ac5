"""Darwin's own settings, on a scratch home that no developer's environment can redirect."""

import atexit
import os
import shutil
import tempfile

for name in [name for name in os.environ if name.startswith("DARWIN_")] + ["OPENAI_API_KEY"]:
    os.environ.pop(name, None)
os.environ["DARWIN_HOME"] = tempfile.mkdtemp(prefix="darwin-test-")
os.environ["DATABASE_URL"] = os.environ.get("TEST_DATABASE_URL", "")
os.environ["REDIS_URL"] = os.environ.get("TEST_REDIS_URL", "")
atexit.register(shutil.rmtree, os.environ["DARWIN_HOME"], ignore_errors=True)

from darwin_site.settings import *  # noqa: E402, F403
from darwin_site.settings import DARWIN_HOME, DATABASES  # noqa: E402

if not os.environ["DATABASE_URL"]:
    # A file, as in production: SQLite locks an in-memory database differently.
    DATABASES["default"]["TEST"] = {"NAME": DARWIN_HOME / "test.sqlite3"}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # or each test client would list every static file
