from django.apps import AppConfig

from darwin_site import registry
from mutations.delivery import hooks


class ActionsConfig(AppConfig):
    name = "mutations.delivery.actions"
    label = "actions"

    def ready(self) -> None:
        from mutations.targets import health

        registry.routes.append(f"{self.name}.urls")
        hooks.run_elsewhere.add(f"{self.name}.runs.begin")
        hooks.on_abandoned.add(f"{self.name}.runs.abandon")
        health.extra_checks.add("mutations.targets.onboarding.health.check_coding_agent")
        health.extra_checks.add(f"{self.name}.health.check")
        health.setup_sections.add(f"{self.name}.health.sections")
        health.forge_checks.add(f"{self.name}.health.check_with_github")
