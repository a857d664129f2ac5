from django.urls import include, path

from mutations.delivery import views
from mutations.delivery.remote_previews.views import admit

one_execution = [
    path("", views.detail, name="detail"),
    path("rounds/<int:number>/", views.detail, name="round"),
    path("rounds/<int:number>/patch/", views.patch, name="patch"),
    path("release/", views.approve, name="release"),
    path("request-changes/", views.request_changes, name="request_changes"),
    path("check-again/", views.check_again, name="check_again"),
    path("stop/", views.stop, name="stop"),
    path("resume/", views.resume, name="resume"),
    path("accept-deployment/", views.accept_deployment, name="accept_deployment"),
    path("reject/", views.reject, name="reject"),
    path("cancel/", views.cancel, name="cancel"),
    path("preview/", views.restart_preview, name="preview"),
    path("roll-back/", views.roll_back, name="roll_back"),
    path("resolve/", views.resolve, name="resolve"),
]

app_name = "delivery"
urlpatterns = [
    path("t/<slug:slug>/reviews/", views.execution_list, name="list"),
    path("t/<slug:slug>/reviews/new/<slug:manifest_id>/", views.start, name="start"),
    path("t/<slug:slug>/reviews/new/<slug:manifest_id>/withdraw/", views.withdraw, name="withdraw"),
    path("t/<slug:slug>/reviews/<slug:execution_id>/", include(one_execution)),
    path("previews/<slug:execution_id>/", admit, name="admit_to_preview"),
    path("t/<slug:slug>/setup/preview-bypass/", views.bypass, name="bypass"),
    path("t/<slug:slug>/setup/preview-bypass/remove/", views.remove_bypass, name="remove_bypass"),
]
