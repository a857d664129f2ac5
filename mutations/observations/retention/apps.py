from django.apps import AppConfig

from darwin_site import registry
from darwin_site.core import workspace


class RetentionConfig(AppConfig):
    name = "mutations.observations.retention"
    label = "retention"

    def ready(self) -> None:
        registry.routes.append("mutations.observations.retention.urls")
        workspace.tabs.append(workspace.Tab("Retention", "retention:overview", order=70))
