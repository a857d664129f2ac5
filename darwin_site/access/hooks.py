from darwin_site.registry import Hook

domains_granted = Hook()
"""Functions of the actor, a person and the names given to `darwin user add --domains`."""
