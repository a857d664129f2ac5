from django.urls import include, path, re_path

from mutations.experiments import controls, public, views

pages = [
    path("", views.experiment_list, name="list"),
    path("compare/", views.compare, name="compare"),
    path("new/", controls.new, name="new"),
    path("plans/", controls.plans, name="plans"),
    path("<slug:experiment_id>/", views.detail, name="detail"),
    path("<slug:experiment_id>/look/", controls.look, name="look"),
    path("<slug:experiment_id>/widen/", controls.widen, name="widen"),
    path("<slug:experiment_id>/stop/", controls.stop, name="stop"),
    path("<slug:experiment_id>/resume/", controls.resume, name="resume"),
    path("<slug:experiment_id>/keep/", controls.keep, name="keep"),
    path("<slug:experiment_id>/clean-up/", controls.clean_up, name="clean_up"),
]

urlpatterns = [
    path("ofrep/v1/evaluate/flags", public.all_flags),
    path("ofrep/v1/evaluate/flags/<str:key>", public.one_flag),
    re_path(r"^(?:flags|decide)/?$", public.posthog),
    path("t/<slug:slug>/experiments/", include((pages, "experiments"))),
]
