from django.urls import path

from mutations.portfolio import views

app_name = "portfolio"
urlpatterns = [
    path("", views.overview, name="overview"),
    path("packs/<slug:pack_id>/request/", views.show_request, name="request"),
    path("packs/<slug:pack_id>/analyse/", views.analyse, name="analyse"),
    path("packs/<slug:pack_id>/write/", views.write, name="write"),
    path("analyses/<slug:analysis_id>/", views.analysis_detail, name="analysis"),
    path("analyses/<slug:analysis_id>/manifest/", views.create_manifest, name="create_manifest"),
    path("analyses/<slug:analysis_id>/decline/", views.decline, name="decline"),
    path("manifests/<slug:manifest_id>/", views.manifest_detail, name="manifest"),
    path("manifests/<slug:manifest_id>/renew/", views.renew, name="renew"),
]
