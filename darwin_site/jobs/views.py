from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.vary import vary_on_headers
from django_htmx.http import HttpResponseClientRedirect, HttpResponseClientRefresh

from darwin_site.access.http import SignedInRequest
from darwin_site.jobs.models import Job


def job_list(request: SignedInRequest) -> HttpResponse:
    jobs = Paginator(Job.objects.visible_to(request.user).select_related("started_by"), 50)
    return render(request, "jobs/list.html", {"page": jobs.get_page(request.GET.get("page"))})


@vary_on_headers("HX-Request")
def job_detail(request: SignedInRequest, job_id: str) -> HttpResponse:
    job = get_object_or_404(Job.objects.visible_to(request.user), public_id=job_id)
    if not request.htmx:
        return render(request, "jobs/detail.html", {"job": job})
    if job.is_active:
        return render(request, "jobs/_progress.html", {"job": job})
    # Only the person who asked is taken to the result; anybody else stays where they are.
    if job.result_url and job.started_by_id == request.user.pk:
        return HttpResponseClientRedirect(job.result_url)
    return HttpResponseClientRefresh()
