from datetime import UTC, datetime

import pytest
from django.urls import reverse

from darwin_site.core.time_zones import COOKIE

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    ("zone", "shown"),
    [
        ("Asia/Calcutta", "2 Mar 2020, 05:00"),
        *[(bad, "1 Mar 2020, 23:30 UTC") for bad in ("", "Mars/Base", "Europe", "/x", "a" * 999)],
    ],
    ids=lambda value: value[:12],
)
def test_pages_and_the_admin_show_times_in_the_readers_zone(client, admin, target, zone, shown):
    at = datetime(2020, 3, 1, 23, 30, tzinfo=UTC)
    target.deployments.create(commit_sha="a" * 40, app_version="v1", verified_at=at)
    client.force_login(admin)
    client.cookies[COOKIE] = zone

    assert shown in client.get(reverse("targets:detail", args=[target.slug])).text
    assert shown in client.get(reverse("admin:targets_deployment_changelist")).text
