"""Chromium, driven from a supervised subprocess. `session` is the way in."""
