"""Skills: step programs, how they are induced, and the files that carry them."""
