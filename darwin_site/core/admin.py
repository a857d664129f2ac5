from django.contrib import admin

from darwin_site.audit.admin import ReadOnlyAdmin
from darwin_site.core.models import KeyFingerprint


@admin.register(KeyFingerprint)
class KeyFingerprintAdmin(ReadOnlyAdmin[KeyFingerprint]):
    list_display = ["name", "fingerprint"]
