"""A harness contract, drafted from the journeys of people who finished a task."""
