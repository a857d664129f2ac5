from django.apps import AppConfig

from darwin_site import registry


class ReadingConfig(AppConfig):
    name = "mutations.reading"
    label = "reading"

    def ready(self) -> None:
        registry.api_routers.append(f"{self.name}.api.router")
        registry.mcp_tools.add(f"{self.name}.tools.tools")
