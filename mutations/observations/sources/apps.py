from django.apps import AppConfig

from darwin_site import registry


class SourcesConfig(AppConfig):
    name = "mutations.observations.sources"
    label = "sources"

    def ready(self) -> None:
        registry.routes.append("mutations.observations.sources.urls")
