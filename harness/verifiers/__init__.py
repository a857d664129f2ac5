"""Judging an attempt: by rule, by an outside command, or by both."""
