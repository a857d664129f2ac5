from django.urls import path

from darwin_site.jobs import views

app_name = "jobs"
urlpatterns = [
    path("jobs/", views.job_list, name="list"),
    path("jobs/<slug:job_id>/", views.job_detail, name="detail"),
    path("jobs/<slug:job_id>/retry/", views.retry, name="retry"),
    path("jobs/<slug:job_id>/cancel/", views.cancel, name="cancel"),
]
