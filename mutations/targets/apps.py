from django.apps import AppConfig

from darwin_site import registry


class TargetsConfig(AppConfig):
    name = "mutations.targets"
    label = "targets"

    def ready(self) -> None:
        registry.routes.append("mutations.targets.urls")
        registry.home_items.add("mutations.targets.home.items")
        registry.navigation.add("mutations.targets.navigation.sections")
        registry.health_checks.add("mutations.targets.health.check")
