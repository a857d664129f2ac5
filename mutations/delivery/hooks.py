from darwin_site.registry import Hook

on_released = Hook()
"""Given an execution, in the transaction in which it (a change or a rollback) is `released`."""

suggested_patch = Hook()
"""Given a manifest, returns a patch to fill the form with, or an empty text."""
