from django.urls import path

from mutations.demo import views

app_name = "demo"
urlpatterns = [
    path("tour/", views.tour, name="tour"),
    path("t/<slug:slug>/example/<slug:pack_id>/", views.use_example, name="use_example"),
]
