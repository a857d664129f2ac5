"""Django's admin: the Records tab of the Admin workspace. It has no login of its own."""

from typing import Any

from django.contrib import admin
from django.contrib.admin import apps
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.decorators import method_decorator

from darwin_site.errors import Forbidden


class AdminSite(admin.AdminSite):
    site_header = site_title = "Darwin"
    index_title = "Records"
    enable_nav_sidebar = False
    final_catch_all_view = False  # the workspace's other pages are under /admin/ too

    @method_decorator(login_not_required)
    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if not request.user.is_authenticated:
            after = request.GET.get("next") or reverse("admin:index")
            return redirect(reverse("access:login", query={"next": after}))
        if not self.has_permission(request):
            raise Forbidden("forbidden", "The admin pages need the admin role.")
        return redirect("admin:index")

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return redirect("access:password")  # Django's own form would write no audit entry


class AdminConfig(apps.AdminConfig):
    default_site = "darwin_site.core.admin_site.AdminSite"
