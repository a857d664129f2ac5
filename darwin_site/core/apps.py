from django.apps import AppConfig
from django.core import checks

from darwin_site import registry
from darwin_site.core import proxies, workspace


class CoreConfig(AppConfig):
    name = "darwin_site.core"
    label = "core"
    verbose_name = "Installation"

    def ready(self) -> None:
        registry.routes.append("darwin_site.core.home")
        registry.navigation.add("darwin_site.core.home.sections")
        registry.health_checks.add("darwin_site.core.health.check")
        workspace.tabs.append(workspace.Tab("Records", "admin:index", order=100))
        checks.register(proxies.check_deployment, checks.Tags.security, deploy=True)
