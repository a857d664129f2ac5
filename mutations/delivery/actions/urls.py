from django.urls import path

from mutations.delivery.actions import views

app_name = "actions"
urlpatterns = [
    path("actions/<slug:dispatch_id>/", views.callback, name="callbacks"),
    path("actions/<slug:dispatch_id>/<slug:step>/", views.callback, name="callback"),
    path("t/<slug:slug>/setup/callback-secret/", views.secret, name="secret"),
    path("t/<slug:slug>/setup/use-worker/", views.use_worker, name="use_worker"),
]
