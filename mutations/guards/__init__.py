"""A target's skills guard its releases, and its real journeys become more of them."""
