from darwin_site.registry import Hook

deletion_blockers = Hook()
"""Given a target, returns why it cannot be deleted now, or an empty text."""

before_deletion = Hook()
"""Given a target, in the transaction that deletes it."""
