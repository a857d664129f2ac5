from django.urls import path

from mutations.frictions import views

app_name = "frictions"
urlpatterns = [
    path("frictions/", views.friction_list, name="list"),
    path("frictions.csv", views.friction_export, name="csv"),
    path("frictions/<slug:friction_id>/", views.friction_detail, name="detail"),
    path("frictions/<slug:friction_id>/state/", views.set_state, name="set_state"),
    path("frictions/<slug:friction_id>/owner/", views.assign, name="assign"),
    path("frictions/<slug:friction_id>/comments/", views.comment, name="comment"),
    path("frictions/<slug:friction_id>/issue/", views.file_issue, name="file_issue"),
    path("frictions/<slug:friction_id>/send/", views.send, name="send"),
    path(
        "friction-comments/<slug:comment_id>/delete/", views.delete_comment, name="delete_comment"
    ),
]
