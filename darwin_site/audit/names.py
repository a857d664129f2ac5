"""What the ids in the log are called today. The log itself holds no names."""

from collections import defaultdict
from collections.abc import Iterable

from django.apps import apps

from darwin_site.audit.models import Entry

# A column is read in place of `str(row)`, which would load whole packs and patches.
NAMING_FIELDS = ("name", "title", "label", "doc_id", "slug")


def of_objects(entries: Iterable[Entry]) -> dict[str, str]:
    """By id, for those that still exist and have a name."""
    ids = defaultdict(set)
    for entry in entries:
        ids[entry.object_type].add(entry.object_id)
    names: dict[str, str] = {}
    for model in apps.get_models():
        fields = {field.name for field in model._meta.fields}
        naming = next((name for name in NAMING_FIELDS if name in fields), None)
        if naming and "public_id" in fields and (wanted := ids.get(model._meta.label_lower)):
            rows = model._base_manager.filter(public_id__in=wanted)
            names.update(rows.values_list("public_id", naming))
    return names
