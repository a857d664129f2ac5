"""The /v1 routes. `frame` holds what they share."""
