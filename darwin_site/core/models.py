from django.db import models


class KeyFingerprint(models.Model):
    """Which key this database was written with. The key cannot be recovered from it."""

    name = models.CharField(max_length=20, unique=True)
    fingerprint = models.CharField(max_length=64)

    def __str__(self) -> str:
        return self.name
