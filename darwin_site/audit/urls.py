from django.urls import path

from darwin_site.audit import views

app_name = "audit"
urlpatterns = [
    path("admin/audit-log/", views.entry_list, name="list"),
    path("admin/audit-log/export/", views.export, name="export"),
    path("admin/audit-log/verify/", views.verify, name="verify"),
]
