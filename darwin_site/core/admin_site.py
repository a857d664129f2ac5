"""Django's admin, behind Darwin's own login and its admin role."""

from typing import Any

from django.contrib import admin
from django.contrib.admin import apps
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.decorators import method_decorator

from darwin_site.errors import Forbidden


class AdminSite(admin.AdminSite):
    site_header = site_title = "Darwin admin"
    index_title = "People, models and records"

    @method_decorator(login_not_required)
    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if request.user.is_authenticated and not self.has_permission(request):
            raise Forbidden("forbidden", "The admin pages need the admin role.")
        return redirect("admin:index")


class AdminConfig(apps.AdminConfig):
    default_site = "darwin_site.core.admin_site.AdminSite"
