from django.contrib import admin
from django.urls import include, path

from darwin_site import registry
from darwin_site.api import api_urls

handler500 = "darwin_site.core.failures.server_error"

urlpatterns = [
    path("admin/", admin.site.urls),
    *(path("", include(module)) for module in registry.routes),
    path("api/", api_urls()),
]
