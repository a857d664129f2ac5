"""Darwin as people install it: in an environment of its own, away from this checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support import installation
from tests.support.programs import find_program, wait_for
from tests.support.repositories import Clone

CHECKOUT = Path(__file__).resolve().parent.parent


def uv(*arguments, **variables):
    program = find_program(os.environ.get("UV", "uv"), hint="run the tests with `make test`")
    done = subprocess.run(
        [program, *arguments], cwd=CHECKOUT, env=os.environ | variables, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()


def wheel(folder):
    uv("build", "--wheel", "--out-dir", folder)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the checkout as it stands, so that uncommitted work is tested too."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=CHECKOUT, text=True).split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    copy = Clone(folder)
    copy.git("init")
    copy.commit({}, "Darwin")
    return f"git+{folder.as_uri()}"


def install(source, folder):
    # The locked versions are already in uv's cache, and a new release cannot fail this test.
    locked = folder / "locked.txt"
    uv("export", "--frozen", "--no-emit-project", "--no-hashes", "--output-file", locked)
    places = {"UV_TOOL_DIR": str(folder / "tools"), "UV_TOOL_BIN_DIR": str(folder / "bin")}
    uv("tool", "install", "--python", sys.executable, "--constraints", locked, source, **places)
    return folder / "bin/darwin"


def get(url):
    response = httpx.get(url, trust_env=False, follow_redirects=True, timeout=60)
    assert response.status_code == 200, url
    return response


@pytest.mark.parametrize("package", [wheel, git_url])
@pytest.mark.slow
def test_the_demo_works_once_installed(package, tmp_path, monkeypatch):
    program = install(package(tmp_path / "source"), tmp_path)
    monkeypatch.setattr(installation, "PROGRAM", (program,))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)

    darwin = installation.Installation(tmp_path, DATABASE_URL="", REDIS_URL="")
    with darwin.serving("demo"):
        get(f"{darwin.url}/healthz")
        assert "javascript" in get(f"{darwin.url}/tracker.js").headers["content-type"]

        page = get(darwin.setup_link()).text
        assert 'type="password"' in page
        stylesheets = re.findall(r'<link rel="stylesheet" href="([^"]+)"', page)
        assert stylesheets
        for path in stylesheets:
            assert get(darwin.url + path).headers["content-type"].startswith("text/css")

        printed = wait_for(
            lambda: re.search(r"http://localhost:\d+", darwin.output()), "the sample"
        )
        assert 'name="darwin-commit-sha"' in get(printed[0]).text
