from darwin_site.registry import Hook

before_approval = Hook()
"""Given a request and an analysis, returns HTML to show before a person approves it."""
