from django.apps import AppConfig

from darwin_site import registry


class LearningConfig(AppConfig):
    name = "learning"
    label = "learning"

    def ready(self) -> None:
        registry.health_checks.add("learning.health.check")
