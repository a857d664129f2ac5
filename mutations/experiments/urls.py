from django.urls import include, path, re_path

from mutations.experiments import public, views

pages = [
    path("", views.experiment_list, name="list"),
    path("compare/", views.compare, name="compare"),
    path("<slug:experiment_id>/", views.detail, name="detail"),
]

urlpatterns = [
    path("ofrep/v1/evaluate/flags", public.all_flags),
    path("ofrep/v1/evaluate/flags/<str:key>", public.one_flag),
    re_path(r"^(?:flags|decide)/?$", public.posthog),
    path("t/<slug:slug>/experiments/", include((pages, "experiments"))),
]
