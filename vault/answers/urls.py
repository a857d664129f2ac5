from django.urls import path

from vault.answers import views

app_name = "answers"
urlpatterns = [
    path("vault/", views.ask, name="ask"),
    path("vault/conversations/<slug:session_id>/", views.ask, name="conversation"),
    path("vault/conversations/<slug:session_id>/delete/", views.forget, name="forget"),
]
