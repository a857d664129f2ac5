from django.apps import AppConfig

from darwin_site import registry
from mutations.targets import workspaces


class DeliveryConfig(AppConfig):
    name = "mutations.delivery"
    label = "delivery"

    def ready(self) -> None:
        registry.routes.append("mutations.delivery.urls")
        registry.health_checks.append("mutations.delivery.health.check")
        workspaces.registered.append(workspaces.Workspace("Reviews", "delivery:list", "branch"))
