from darwin_site.registry import Hook

domains_granted = Hook()
"""Functions of the actor, a person and the names given to `darwin user add --domains`."""

person_panels = Hook()
"""Functions from an admin's request and a person to a part of that person's page, as HTML."""
