from django.apps import AppConfig

from darwin_site import registry
from mutations.delivery import hooks


class DemoConfig(AppConfig):
    name = "mutations.demo"
    label = "demo"

    def ready(self) -> None:
        from mutations.demo.example import patch_for

        registry.routes.append("mutations.demo.urls")
        hooks.suggested_patch.append(patch_for)
