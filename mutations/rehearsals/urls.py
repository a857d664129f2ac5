from django.urls import path

from mutations.rehearsals import views

app_name = "rehearsals"
urlpatterns = [
    path("", views.detail, name="detail"),
    path("start/", views.start, name="start"),
]
