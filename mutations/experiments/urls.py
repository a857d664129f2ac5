from django.urls import path, re_path

from mutations.experiments import public

urlpatterns = [
    path("ofrep/v1/evaluate/flags", public.all_flags),
    path("ofrep/v1/evaluate/flags/<str:key>", public.one_flag),
    re_path(r"^(?:flags|decide)/?$", public.posthog),
]
