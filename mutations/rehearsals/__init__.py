"""Test this setup: a contract's commands, preview and skills, tried before a change needs them."""
