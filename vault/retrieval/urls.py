from django.urls import path

from vault.retrieval import views

app_name = "retrieval"
urlpatterns = [
    path("vault/search/", views.search_settings, name="settings"),
    path("vault/search/embed/", views.embed, name="embed"),
    path("vault/search/synonyms/<slug:group_id>/remove/", views.remove_synonyms, name="remove"),
]
