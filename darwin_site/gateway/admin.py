from typing import Any, cast

from django.contrib import admin
from django.db.models import Count, OuterRef, QuerySet, Subquery, Sum
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from darwin_site.access.models import User
from darwin_site.audit.admin import AuditedAdmin, ReadOnlyAdmin
from darwin_site.gateway import queries
from darwin_site.gateway.forms import ProfileForm
from darwin_site.gateway.models import ModelCall, ModelProfile, environment_key


@admin.register(ModelProfile)
class ModelProfileAdmin(AuditedAdmin[ModelProfile]):
    form = ProfileForm
    change_form_template = "gateway/profile_form.html"
    change_list_template = "gateway/profile_list.html"
    list_display = ["name", "provider", "model", "is_default", "key", "calls", "spent", "last_call"]
    readonly_fields = ["key"]
    fieldsets = [
        (None, {"fields": ["name", "provider", "address", "model", "use_by_default"]}),
        ("API key", {"fields": ["key", "api_key", "forget_key"]}),
        (
            "Limits",
            {
                "fields": [
                    "context_tokens",
                    "max_output_tokens",
                    "timeout_seconds",
                    "guides_replies",
                ]
            },
        ),
        (
            "Cost",
            {
                "fields": [
                    "input_price",
                    "cached_input_price",
                    "cache_write_price",
                    "output_price",
                    "keeps_prompt_cache",
                ]
            },
        ),
    ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[ModelProfile]:
        newest = ModelCall.objects.filter(profile=OuterRef("pk")).values("outcome")[:1]
        profiles = super().get_queryset(request)
        return profiles.annotate(
            call_count=Count("calls"), total_cost=Sum("calls__cost"), outcome=Subquery(newest)
        )

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        from darwin_site.gateway import services  # it loads the HTTP client

        found = [] if ModelProfile.objects.default() else services.available_models()
        context = {"offers": found, "spend": queries.spend_by_month(timezone.now())}
        return super().changelist_view(request, context)

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        from darwin_site.gateway.tasks import last_trial

        trial = context["original"] and last_trial(context["original"])
        return super().render_change_form(request, context | {"trial": trial}, *args, **kwargs)

    def save_model(self, request: HttpRequest, obj: ModelProfile, form: Any, change: bool) -> None:
        from darwin_site.gateway import services

        wanted = form.cleaned_data["use_by_default"]
        obj.is_default = obj.is_default and wanted
        super().save_model(request, obj, form, change)
        if wanted and not obj.is_default:
            services.make_default(cast(User, request.user), obj)

    @admin.display(description="Key in use")
    def key(self, profile: ModelProfile) -> str:
        if profile.encrypted_api_key:
            return "Its own"
        service = profile.service
        return service.variable if service and environment_key(service) else "None"

    @admin.display(ordering="call_count")
    def calls(self, profile: Any) -> int:
        return int(profile.call_count)

    @admin.display(ordering="total_cost")
    def spent(self, profile: Any) -> str | None:
        return None if profile.total_cost is None else queries.dollars(profile.total_cost)

    def last_call(self, profile: Any) -> Any:
        return profile.outcome


@admin.register(ModelCall)
class ModelCallAdmin(ReadOnlyAdmin[ModelCall]):
    list_display = [
        "created_at",
        "purpose",
        "model",
        "outcome",
        "input_tokens",
        "output_tokens",
        "latency_ms",
        "cost",
    ]
    list_filter = ["profile", "purpose", "outcome"]
    search_fields = ["=public_id", "=request_hash"]
    date_hierarchy = "created_at"
