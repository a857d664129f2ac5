"""Every address. An app that has addresses under several prefixes is included at the root.

The first match wins. The vault's `v1/` and `api/` refuse all else beneath them, so they come last.
"""

from django.contrib import admin
from django.urls import include, path, re_path

from darwin_site.access import api as access_api
from darwin_site.api import api
from darwin_site.core.api import urls_of
from darwin_site.core.views import home
from darwin_site.mcp.views import mcp
from darwin_site.search import search
from learning.api import routes as learning_api
from mutations.api import routes as loop_api

API_ROUTERS = [access_api.router, loop_api.router, learning_api.router]

handler500 = "darwin_site.core.error_pages.server_error"

urlpatterns = [
    path("", include("mutations.observations.urls")),  # First, as most requests bring events.
    path("", include("mutations.experiments.urls")),
    path("", home, name="home"),
    path("search/", search, name="search"),
    path("admin/", admin.site.urls),
    path("", include("darwin_site.access.urls")),
    path("admin/audit-log/", include("darwin_site.audit.urls")),
    path("jobs/", include("darwin_site.jobs.urls")),
    path("models/", include("darwin_site.gateway.urls")),
    path("", include("darwin_site.monitoring.urls")),
    path("", include("mutations.targets.urls")),
    path("", include("mutations.observations.sources.urls")),
    path("", include("mutations.observations.labels.urls")),
    path("", include("mutations.observations.retention.urls")),
    path("t/<slug:slug>/observations/", include("mutations.frictions.urls")),
    path("t/<slug:slug>/mutations/", include("mutations.portfolio.urls")),
    path("t/<slug:slug>/mutations/fix/", include("mutations.delivery.fixes.urls")),
    path("", include("mutations.delivery.urls")),
    path("", include("mutations.delivery.actions.urls")),
    path("t/<slug:slug>/guards/", include("mutations.guards.urls")),
    path("t/<slug:slug>/setup/test/", include("mutations.rehearsals.urls")),
    path("t/<slug:slug>/genome/", include("mutations.genome.urls")),
    path("t/<slug:slug>/observations/alerts/", include("mutations.alerts.urls")),
    path("t/<slug:slug>/notices/", include("mutations.notices.urls")),
    path("t/<slug:slug>/memory/", include("mutations.memory.urls")),
    path("", include("mutations.demo.urls")),
    path("intake/", include("intake.urls")),
    path("harness/", include("harness.urls")),
    path("learning/", include("learning.urls")),
    path("", include("learning.api.urls")),
    path("", include("vault.urls")),
    path("vault/search/", include("vault.retrieval.urls")),
    path("vault/", include("vault.answers.urls")),
    path("vault/evaluations/", include("vault.evaluation.urls")),
    path("", include("vault.api.urls")),
    re_path("^mcp/?$", mcp, name="mcp"),
    path("api/", urls_of(api, API_ROUTERS)),
]
