from django.apps import AppConfig

from darwin_site import registry


class AccessConfig(AppConfig):
    name = "darwin_site.access"
    label = "access"
    verbose_name = "People"

    def ready(self) -> None:
        registry.routes.append("darwin_site.access.urls")
        registry.api_routers.append("darwin_site.access.api.router")
