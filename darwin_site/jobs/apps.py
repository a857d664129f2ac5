from django.apps import AppConfig

from darwin_site import registry
from darwin_site.core import workspace
from darwin_site.monitoring.hooks import collectors


class JobsConfig(AppConfig):
    name = "darwin_site.jobs"
    label = "jobs"

    def ready(self) -> None:
        collectors.add("darwin_site.jobs.metrics.collect")
        registry.routes.append("darwin_site.jobs.urls")
        registry.home_items.add("darwin_site.jobs.home.items")
        registry.health_checks.add("darwin_site.jobs.health.check")
        workspace.tabs.append(workspace.Tab("Jobs", "jobs:list", order=60))
