from django.apps import AppConfig

from darwin_site import registry


class HarnessConfig(AppConfig):
    name = "harness"
    label = "harness"

    def ready(self) -> None:
        registry.routes.append("harness.urls")
        registry.home_items.add("harness.home.items")
        registry.jobs_with_own_items.append("harness.")
        registry.navigation.add("harness.pages.navigation.sections")
        registry.mcp_tools.add("harness.tools.tools")
        registry.health_checks.add("harness.health.check")
