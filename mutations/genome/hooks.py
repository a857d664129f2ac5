from darwin_site.registry import Hook

on_outcome = Hook()
"""Given an outcome, in the transaction that stores it."""
