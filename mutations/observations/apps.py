from django.apps import AppConfig

from darwin_site import registry
from mutations.targets import workspaces


class ObservationsConfig(AppConfig):
    name = "mutations.observations"
    label = "observations"

    def ready(self) -> None:
        registry.routes.append("mutations.observations.urls")
        workspaces.registered.append(
            workspaces.Workspace(
                "Observations",
                "observations:overview",
                "eye",
                also=("sources", "labels", "retention"),
            )
        )
