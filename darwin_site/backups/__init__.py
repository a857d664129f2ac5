"""One file that holds an installation, and opens on either database and in any later release."""
