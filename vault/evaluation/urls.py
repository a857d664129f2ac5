from django.urls import path

from vault.evaluation import views

app_name = "evaluation"
urlpatterns = [
    path("vault/evaluations/", views.evaluation_list, name="list"),
    path("vault/evaluations/<slug:evaluation_id>/", views.evaluation_detail, name="detail"),
    path("vault/evaluations/<slug:evaluation_id>/junit.xml", views.junit, name="junit"),
]
