from django.urls import include, path

from darwin_site.access.pages import overviews, person

_people = [
    path("", overviews.person_list, name="list"),
    path("invite/", person.invite, name="invite"),
    path("<slug:user_id>/", person.detail, name="person"),
    path("<slug:user_id>/link/", person.give_link, name="link"),
    path("<slug:user_id>/reset/", person.reset, name="reset"),
    path("<slug:user_id>/unlock/", person.unlock, name="unlock"),
    path("<slug:user_id>/deactivate/", person.deactivate, name="deactivate"),
    path("<slug:user_id>/reactivate/", person.reactivate, name="reactivate"),
    path("<slug:user_id>/disconnect/", person.disconnect, name="disconnect"),
]

app_name = "people"
urlpatterns = [
    path("admin/people/", include(_people)),
    path("admin/roles/", overviews.role_list, name="roles"),
    path("admin/tokens/", overviews.token_list, name="tokens"),
    path("admin/tokens/<slug:token_id>/revoke/", overviews.revoke_token, name="revoke_token"),
]
