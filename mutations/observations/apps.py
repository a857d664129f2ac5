from django.apps import AppConfig

from darwin_site import registry
from darwin_site.monitoring.hooks import collectors
from mutations.targets import workspaces


class ObservationsConfig(AppConfig):
    name = "mutations.observations"
    label = "observations"

    def ready(self) -> None:
        from mutations.targets import health

        collectors.add("mutations.observations.metrics.collect")
        registry.routes.append("mutations.observations.urls")
        registry.home_items.add("mutations.observations.home.items")
        health.extra_checks.add("mutations.observations.health.check_telemetry")
        health.setup_sections.add("mutations.observations.health.setup_sections")
        workspaces.registered.append(
            workspaces.Workspace(
                "Observations",
                "observations:overview",
                "eye",
                also=("sources", "labels", "retention"),
            )
        )
