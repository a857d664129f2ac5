"""A stand-in for GitHub on loopback: real git, and an API held to GitHub's own description."""

from tests.support.github.server import Answer, route
from tests.support.github.site import GitHub

__all__ = ["Answer", "GitHub", "route"]
