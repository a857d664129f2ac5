"""State changes. Each takes the actor, checks the role, and writes its audit entry."""
