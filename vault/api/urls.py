from django.urls import path

from vault.api.frame import api_urls

urlpatterns = [path("v1/", api_urls())]
