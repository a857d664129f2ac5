from django.urls import include, path

from darwin_site.access import code_views, views

_account = [
    path("login/", views.LoginView.as_view(), name="login"),
    path("login/code/", code_views.second_step, name="code"),
    path("login/sso/", views.start_sso, name="sso"),
    path("login/sso/callback/", views.sso_callback, name="sso_callback"),
    path("logout/", views.logout, name="logout"),
    path("setup/<str:token>/", views.setup, name="setup"),
    path("welcome/<slug:user_id>/<str:token>/", views.welcome, name="welcome"),
    path("welcome/<slug:user_id>/<str:token>/sso/", views.welcome_by_sso, name="welcome_sso"),
    path("account/", views.account, name="account"),
    path("account/password/", views.change_password, name="password"),
    path("account/codes/", code_views.own_codes, name="codes"),
    path("account/email/", views.change_email, name="email"),
    path("account/email/<str:token>/", views.confirm_email, name="confirm_email"),
    path("account/sso/", views.connect_sso, name="connect_sso"),
    path("account/tokens/<slug:token_id>/revoke/", views.revoke_token, name="revoke_token"),
]
_admin = [
    path("people/", views.person_list, name="list"),
    path("people/invite/", views.invite, name="invite"),
    path("people/require-codes/", code_views.require_codes, name="require_codes"),
    path("people/<slug:user_id>/", views.person_detail, name="person"),
    path("people/<slug:user_id>/link/", views.give_link, name="link"),
    path("people/<slug:user_id>/reset/", views.reset, name="reset"),
    path("people/<slug:user_id>/remove-codes/", code_views.remove_codes, name="remove_codes"),
    path("people/<slug:user_id>/unlock/", views.unlock, name="unlock"),
    path("people/<slug:user_id>/deactivate/", views.deactivate, name="deactivate"),
    path("people/<slug:user_id>/reactivate/", views.reactivate, name="reactivate"),
    path("people/<slug:user_id>/disconnect/", views.disconnect, name="disconnect"),
    path("roles/", views.role_list, name="roles"),
    path("tokens/", views.token_list, name="tokens"),
    path("tokens/<slug:token_id>/revoke/", views.revoke_any_token, name="revoke_token"),
]

urlpatterns = [
    path("", include((_account, "access"))),
    path("admin/", include((_admin, "people"))),
]
