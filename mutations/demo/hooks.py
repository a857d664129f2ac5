from darwin_site.registry import Hook

samples = Hook()
"""Given the sample target, adds a higher app's own samples. It is called at every start."""
