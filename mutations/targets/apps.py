from django.apps import AppConfig

from darwin_site import registry


class TargetsConfig(AppConfig):
    name = "mutations.targets"
    label = "targets"

    def ready(self) -> None:
        registry.routes.append("mutations.targets.urls")
        registry.api_routers.append("mutations.targets.api.router")
        registry.navigation.append("mutations.targets.navigation.sections")
        registry.health_checks.append("mutations.targets.health.check")
