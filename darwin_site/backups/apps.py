from django.apps import AppConfig

from darwin_site import registry
from darwin_site.monitoring.hooks import collectors


class BackupsConfig(AppConfig):
    name = "darwin_site.backups"
    label = "backups"

    def ready(self) -> None:
        collectors.add("darwin_site.backups.metrics.collect")
        registry.health_checks.add("darwin_site.backups.health.check")
