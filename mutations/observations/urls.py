from django.urls import include, path

from mutations.observations import public, views

workspace = [
    path("", views.overview, name="overview"),
    path("live/", views.live, name="live"),
    path("snippet/", views.snippet, name="snippet"),
    path("signals/", views.signal_list, name="signals"),
    path("signals/<slug:signal_id>/", views.signal_detail, name="signal"),
    path("journeys/", views.journey_list, name="journeys"),
    path("journeys/<slug:journey_id>/", views.journey_detail, name="journey"),
    path("packs/", views.pack_list, name="packs"),
    path("packs/build/", views.build, name="build"),
    path("packs/<slug:pack_id>/", views.pack_detail, name="pack"),
    path("packs/<slug:pack_id>/evidence.json", views.pack_document, name="pack_document"),
    path("packs/<slug:pack_id>/<slug:signal_id>/", views.pack_signal, name="pack_signal"),
]

urlpatterns = [
    path("tracker.js", public.tracker, name="tracker"),
    path("api/telemetry/events", public.events, name="telemetry"),
    path("t/<slug:slug>/observations/", include((workspace, "observations"))),
]
