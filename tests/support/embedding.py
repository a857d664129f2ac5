"""The real embedding model, downloaded once into the user's cache."""

from functools import cache

import pytest
from django.test import override_settings
from platformdirs import user_cache_path

from darwin_site import embedding
from darwin_site.errors import Refusal
from tests.support.programs import missing


@cache
def model_folder():
    home = user_cache_path("darwin-tests", ensure_exists=True)
    with override_settings(DARWIN_HOME=home, DARWIN_EMBEDDING_MODEL=""):
        try:
            embedding.obtain()
        except Refusal as refusal:
            missing(refusal.message)
        return str(embedding.folder())


@pytest.fixture
def model(settings):
    """Turns search by meaning on. Call `run_jobs` after adding documents."""
    settings.DARWIN_EMBEDDING_MODEL = model_folder()
