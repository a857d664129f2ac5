from django.db import models


class RequestCount(models.Model):
    """Requests answered so far, by every web process on every host."""

    area = models.CharField(max_length=80, help_text="The namespace of their routes.")
    status = models.CharField(max_length=3, help_text="Such as 2xx.")
    within_ms = models.PositiveIntegerField(help_text="The bucket of their duration; 0 is slower.")
    count = models.PositiveBigIntegerField(default=0)
    seconds = models.FloatField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["area", "status", "within_ms"], name="one_request_count"
            )
        ]

    def __str__(self) -> str:
        return f"{self.status} in {self.area}"
