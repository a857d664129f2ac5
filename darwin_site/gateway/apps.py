from django.apps import AppConfig

from darwin_site import registry


class GatewayConfig(AppConfig):
    name = "darwin_site.gateway"
    label = "gateway"
    verbose_name = "Models"

    def ready(self) -> None:
        registry.routes.append("darwin_site.gateway.urls")
        registry.health_checks.add("darwin_site.gateway.health.check")
