from django.urls import path

from mutations.alerts import views

app_name = "alerts"
urlpatterns = [
    path("", views.alert_list, name="list"),
    path("digests/<slug:digest_id>/", views.digest, name="digest"),
    path("<slug:alert_id>/", views.alert_detail, name="detail"),
    path("<slug:alert_id>/acknowledge/", views.acknowledge, name="acknowledge"),
]
