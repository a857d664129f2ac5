from django.urls import path

from mutations.genome import views

app_name = "genome"
urlpatterns = [
    path("t/<slug:slug>/genome/", views.timeline, name="timeline"),
    path("t/<slug:slug>/genome/<slug:execution_id>/", views.entry, name="entry"),
    path("t/<slug:slug>/genome/<slug:execution_id>/measure/", views.measure, name="measure"),
]
