"""Darwin's own settings, on a scratch home that no developer's environment can redirect."""

import atexit
import gc
import os
import shutil
import socket
import tempfile

# With so much loaded, collecting at Python's usual rate takes a fifth of the suite's time.
gc.set_threshold(50_000)

for name in list(os.environ):
    if name.startswith(("DARWIN_", "HARNESS_", "KV_", "MCP_")) or name in (
        "EMAIL_URL",
        "OPENAI_API_KEY",
        "ANTHROPIC_API_KEY",
        "GEMINI_API_KEY",
    ):
        del os.environ[name]
os.environ["DARWIN_HOME"] = tempfile.mkdtemp(prefix="darwin-test-")
os.environ["DARWIN_EMBEDDING_MODEL"] = "off"  # so that only a test that asks for it downloads it
os.environ["DARWIN_RERANKING_MODEL"] = ""
# Bound and never listening, so that no test finds the developer's own Ollama.
_no_ollama = socket.socket()
_no_ollama.bind(("127.0.0.1", 0))
os.environ["OLLAMA_HOST"] = f"http://127.0.0.1:{_no_ollama.getsockname()[1]}"
os.environ["DATABASE_URL"] = os.environ.get("TEST_DATABASE_URL", "")
os.environ["REDIS_URL"] = os.environ.get("TEST_REDIS_URL", "")
atexit.register(shutil.rmtree, os.environ["DARWIN_HOME"], ignore_errors=True)

from darwin_site.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # or each test client would list every static file
