"""Previews for a reviewer on another machine: on their own host names, behind a sign-in."""
