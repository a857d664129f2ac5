"""Readers of event files. Each yields `Row`s that hold native events."""
