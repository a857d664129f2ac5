from django.apps import AppConfig

from darwin_site import registry
from darwin_site.core import workspace
from darwin_site.monitoring.hooks import collectors


class AccessConfig(AppConfig):
    name = "darwin_site.access"
    label = "access"
    verbose_name = "People"

    def ready(self) -> None:
        collectors.add("darwin_site.access.metrics.collect")
        registry.routes.extend(["darwin_site.access.urls", "darwin_site.access.pages.urls"])
        registry.health_checks.add("darwin_site.access.sso.health.check")
        workspace.tabs.extend(
            [
                workspace.Tab("People", "people:list", order=10),
                workspace.Tab("Roles", "people:roles", order=20),
                workspace.Tab("Tokens", "people:tokens", order=40),
            ]
        )
        registry.api_routers.append("darwin_site.access.api.router")
