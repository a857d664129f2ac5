from django.apps import AppConfig

from darwin_site import registry
from mutations.demo import hooks


class IntakeConfig(AppConfig):
    name = "intake"
    label = "intake"

    def ready(self) -> None:
        registry.routes.append("intake.urls")
        registry.navigation.add("intake.pages.navigation.sections")
        registry.home_items.add("intake.home.items")
        hooks.samples.add("intake.sample.install")
