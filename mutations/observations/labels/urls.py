from django.urls import include, path

from mutations.observations.labels import views

pages = [
    path("", views.control_list, name="list"),
    path("find/", views.control_list, name="find"),
]

urlpatterns = [path("t/<slug:slug>/observations/controls/", include((pages, "labels")))]
