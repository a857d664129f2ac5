from django.apps import AppConfig

from darwin_site import registry
from darwin_site.core import workspace
from darwin_site.monitoring.hooks import collectors


class GatewayConfig(AppConfig):
    name = "darwin_site.gateway"
    label = "gateway"
    verbose_name = "Models"

    def ready(self) -> None:
        collectors.add("darwin_site.gateway.metrics.collect")
        registry.routes.append("darwin_site.gateway.urls")
        registry.health_checks.add("darwin_site.gateway.health.check")
        profiles = "admin:gateway_modelprofile_changelist"
        workspace.tabs.append(workspace.Tab("Models", profiles, order=50))
