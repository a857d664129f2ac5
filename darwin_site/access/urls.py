from django.urls import path

from darwin_site.access import views
from darwin_site.access.sso import views as sso

app_name = "access"
urlpatterns = [
    path("login/", views.LoginView.as_view(), name="login"),
    path("login/sso/", sso.start, name="sso"),
    path("login/sso/callback/", sso.callback, name="sso_callback"),
    path("logout/", views.logout, name="logout"),
    path("setup/<str:token>/", views.setup, name="setup"),
    path("welcome/<slug:user_id>/<str:token>/", views.welcome, name="welcome"),
    path("welcome/<slug:user_id>/<str:token>/sso/", sso.accept_link, name="welcome_sso"),
    path("account/", views.account, name="account"),
    path("account/password/", views.change_password, name="password"),
    path("account/sso/", sso.connect, name="connect_sso"),
    path("account/tokens/<slug:token_id>/revoke/", views.revoke_token, name="revoke_token"),
]
