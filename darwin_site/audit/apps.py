from django.apps import AppConfig

from darwin_site import registry
from darwin_site.core import workspace
from darwin_site.monitoring.hooks import collectors


class AuditConfig(AppConfig):
    name = "darwin_site.audit"
    label = "audit"
    verbose_name = "Audit log"

    def ready(self) -> None:
        collectors.add("darwin_site.audit.metrics.collect")
        registry.routes.append("darwin_site.audit.urls")
        registry.home_items.add("darwin_site.audit.home.items")
        registry.health_checks.add("darwin_site.audit.health.check")
        workspace.tabs.append(workspace.Tab("Audit log", "audit:list", order=80))
