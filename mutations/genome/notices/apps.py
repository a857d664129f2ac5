from django.apps import AppConfig

from darwin_site import registry
from mutations.delivery import hooks as delivery
from mutations.genome import hooks as genome
from mutations.targets import workspaces


class NoticesConfig(AppConfig):
    name = "mutations.genome.notices"
    label = "notices"

    def ready(self) -> None:
        from mutations.targets import health

        registry.routes.append(f"{self.name}.urls")
        registry.home_items.add("mutations.genome.notices.home.items")
        registry.health_checks.add(f"{self.name}.health.check")
        health.setup_sections.add(f"{self.name}.health.setup_sections")
        workspaces.banners.add(f"{self.name}.views.regression_banner")
        delivery.on_review.add(f"{self.name}.occasions.review_waits")
        delivery.on_failed.add(f"{self.name}.occasions.execution_failed")
        genome.on_outcome.add(f"{self.name}.occasions.outcome_stored")
