from typing import TYPE_CHECKING

from django.apps import AppConfig

from darwin_site import registry
from mutations.delivery import hooks
from mutations.targets import workspaces

if TYPE_CHECKING:
    from mutations.delivery.models import Execution


class GenomeConfig(AppConfig):
    name = "mutations.genome"
    label = "genome"

    def ready(self) -> None:
        registry.routes.append("mutations.genome.urls")
        workspaces.registered.append(workspaces.Workspace("Genome", "genome:timeline", "helix"))
        hooks.on_released.append(_after_release)


def _after_release(execution: "Execution") -> None:
    from mutations.genome.tasks import after_release  # most commands never need it

    after_release(execution)
