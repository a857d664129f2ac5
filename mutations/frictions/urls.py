from django.urls import path

from mutations.frictions import views

app_name = "frictions"
urlpatterns = [
    path("<slug:friction_id>/", views.friction_detail, name="detail"),
]
