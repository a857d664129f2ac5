"""The sample target: its application, its production address and its made-up history."""
