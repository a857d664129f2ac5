"""The interview at the command line."""
