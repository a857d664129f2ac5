from django.urls import include, path

from mutations.memory import views

pages = [
    path("", views.overview, name="overview"),
    path("records/", views.give_records, name="give_records"),
    path("allowances/<slug:allowance_id>/withdraw/", views.withdraw, name="withdraw"),
]

urlpatterns = [path("t/<slug:slug>/memory/", include((pages, "memory")))]
