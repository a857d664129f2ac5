"""Turning files into Markdown. Nothing here imports Django, so the reader starts quickly."""
