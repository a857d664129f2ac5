from django.apps import AppConfig

from darwin_site import registry


class LabelsConfig(AppConfig):
    name = "mutations.observations.labels"
    label = "labels"

    def ready(self) -> None:
        registry.routes.append("mutations.observations.labels.urls")
