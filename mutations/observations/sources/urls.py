from django.urls import include, path, re_path

from mutations.observations.sources import public, views

pages = [
    path("", views.upload, name="upload"),
    path("done/<slug:import_id>/", views.record, name="import"),
    path("done/<slug:import_id>/undo/", views.undo, name="undo"),
    path("<slug:upload_id>/", views.detail, name="detail"),
    path("<slug:upload_id>/discard/", views.discard, name="discard"),
]
segment_calls = "|".join(f"{call}|{call[0]}" for call in ("batch", *public.SEGMENT_CALLS))

urlpatterns = [
    path("t/<slug:slug>/observations/import/", include((pages, "sources"))),
    path("t/<slug:slug>/setup/properties/", views.properties, name="kept_properties"),
    re_path(r"^(?:e|i/v0/e|batch|capture|i/v1/analytics/events)/?$", public.posthog),
    path("array/<slug:key>/config", public.posthog_config),
    path("array/<slug:key>/config.js", public.posthog_config_script),
    path("api/surveys/", public.posthog_surveys),
    path("v1/projects/<slug:key>/settings", public.segment_settings),
    re_path(rf"^v1/(?P<call>{segment_calls}|import)/?$", public.segment),
]
