from django.urls import path

from vault.pages import reading

app_name = "vault"
urlpatterns = [
    path("vault/documents/<slug:document_id>/", reading.document, name="document"),
]
