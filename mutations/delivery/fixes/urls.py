from django.urls import path

from mutations.delivery.fixes import views

app_name = "fixes"
urlpatterns = [
    path("<slug:friction_id>/", views.begin, name="begin"),
    path("<slug:friction_id>/preparing/<slug:job_id>/", views.preparing, name="preparing"),
    path("<slug:friction_id>/<slug:pack_id>/", views.proposals, name="proposals"),
]
