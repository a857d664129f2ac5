from django.apps import AppConfig

from darwin_site import registry
from mutations.delivery import hooks


class DemoConfig(AppConfig):
    name = "mutations.demo"
    label = "demo"

    def ready(self) -> None:
        registry.routes.append("mutations.demo.urls")
        registry.home_items.add("mutations.demo.home.items")
        hooks.suggested_patch.add("mutations.demo.example.patch_for")
