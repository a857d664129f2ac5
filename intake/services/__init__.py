"""Every change to an interview. Pages and commands call the same ones."""
