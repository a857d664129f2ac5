from django.apps import AppConfig

from darwin_site import registry


class StoriesConfig(AppConfig):
    """The routes and pages show tasks and stories together, so they are registered from here."""

    name = "learning.stories"
    label = "stories"

    def ready(self) -> None:
        registry.routes.extend(["learning.urls", "learning.api.urls"])
        registry.navigation.add("learning.pages.navigation.sections")
        registry.home_items.add("learning.pages.home.items")
        registry.api_routers.extend(["learning.api.runs.router", "learning.api.stories.router"])
