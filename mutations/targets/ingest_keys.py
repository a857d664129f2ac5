"""A migration names this, so it stays here."""

import secrets


def new_ingest_key() -> str:
    return f"dwk_{secrets.token_hex(16)}"
