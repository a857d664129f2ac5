from django.urls import path

from darwin_site.jobs import views

app_name = "jobs"
urlpatterns = [
    path("jobs/", views.job_list, name="list"),
    path("jobs/<slug:job_id>/", views.job_detail, name="detail"),
]
