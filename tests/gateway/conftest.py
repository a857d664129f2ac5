import os

# The second run, on PostgreSQL and Redis, would learn nothing new from a real model.
collect_ignore = ["test_real_ollama.py"] if os.environ.get("TEST_DATABASE_URL") else []
