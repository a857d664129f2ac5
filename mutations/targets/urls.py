from django.urls import path

from mutations.targets import views

app_name = "targets"
urlpatterns = [
    path("targets/", views.target_list, name="list"),
    path("targets/new/", views.add, name="add"),
    path("t/<slug:slug>/", views.open_target, name="open"),
    path("t/<slug:slug>/setup/", views.detail, name="detail"),
    path("t/<slug:slug>/setup/edit/", views.edit, name="edit"),
    path("t/<slug:slug>/setup/tasks/", views.edit_tasks, name="tasks"),
    path("t/<slug:slug>/setup/variables/", views.edit_variables, name="variables"),
    path(
        "t/<slug:slug>/setup/variables/<slug:variable_id>/remove/",
        views.remove_variable,
        name="remove_variable",
    ),
    path("t/<slug:slug>/setup/check/", views.check_production, name="check_production"),
    path("t/<slug:slug>/setup/connection/", views.check_connection, name="check_connection"),
]
