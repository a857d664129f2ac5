from django.apps import AppConfig

from darwin_site import registry


class StoriesConfig(AppConfig):
    """The routes and pages show tasks and stories together, so they are registered from here."""

    name = "learning.stories"
    label = "stories"

    def ready(self) -> None:
        registry.routes.append("learning.api.urls")
        registry.api_routers.extend(["learning.api.runs.router", "learning.api.stories.router"])
