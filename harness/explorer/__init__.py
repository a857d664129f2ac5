"""Working towards a goal with a model, one action at a time."""
