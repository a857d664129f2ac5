from django.apps import AppConfig

from darwin_site import registry
from darwin_site.core import workspace


class MonitoringConfig(AppConfig):
    name = "darwin_site.monitoring"
    label = "monitoring"

    def ready(self) -> None:
        registry.routes.append("darwin_site.monitoring.urls")
        workspace.tabs.append(workspace.Tab("Health", "monitoring:health", order=90))
