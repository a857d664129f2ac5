from django.urls import path

from darwin_site.monitoring import views

app_name = "monitoring"
urlpatterns = [
    path("healthz", views.healthz, name="healthz"),
    path("healthz/all", views.all_parts, name="all_parts"),
    path("metrics", views.metrics, name="metrics"),
    path("admin/health/", views.health, name="health"),
]
