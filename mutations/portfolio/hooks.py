from darwin_site.registry import Hook

before_approval = Hook()
"""Given a request and an analysis, returns HTML to show before a person approves it."""

recall = Hook()
"""Given an actor, a pack and its labels, returns the `Note`s to give a model, best first.

They hold only what that actor may read.
"""

rolled_back = Hook()
"""Given a target, returns its `repeats.Undone` changes."""
