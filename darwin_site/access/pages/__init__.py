"""The Admin workspace's pages for people, roles and tokens."""
