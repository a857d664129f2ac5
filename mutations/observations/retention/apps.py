from django.apps import AppConfig

from darwin_site import registry


class RetentionConfig(AppConfig):
    name = "mutations.observations.retention"
    label = "retention"

    def ready(self) -> None:
        registry.routes.append("mutations.observations.retention.urls")
