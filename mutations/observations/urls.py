from django.urls import include, path, register_converter

from mutations.observations.views import (
    definitions,
    journeys,
    overview,
    packs,
    proposals,
    public,
    recordings,
    routes,
    signals,
    tasks,
)


class TaskId:
    """An id may hold slashes, which an address spells as tildes."""

    regex = "[^/]{1,80}"

    def to_python(self, value: str) -> str:
        return value.replace("~", "/")

    def to_url(self, value: str) -> str:
        return value.replace("/", "~")


register_converter(TaskId, "task")

workspace = [
    path("", overview.overview, name="overview"),
    path("live/", overview.live, name="live"),
    path("filters/", overview.filter_menu, name="filters"),
    path("snippet/", overview.snippet, name="snippet"),
    path("signals.csv", signals.signal_export, name="signals_csv"),
    path("signals/<slug:signal_id>/", signals.signal_detail, name="signal"),
    path("vitals/", signals.vitals, name="vitals"),
    path("tasks/", tasks.task_list, name="tasks"),
    path("tasks.csv", tasks.task_export, name="tasks_csv"),
    path("tasks/<task:task_id>/", tasks.task_detail, name="task"),
    path("tasks/<task:task_id>/funnel.csv", tasks.funnel_export, name="funnel_csv"),
    path("tasks/<task:task_id>/edit/", definitions.edit_task, name="edit_task"),
    path("tasks/<task:task_id>/remove/", definitions.remove_task, name="remove_task"),
    path("new-task/", definitions.edit_task, name="new_task"),
    path("new-task/count/", definitions.count_task, name="count_task"),
    path("proposed-tasks/", proposals.proposal_list, name="proposals"),
    path("proposed-tasks/add/", proposals.add_proposed, name="add_proposed"),
    path("routes/", routes.route_patterns, name="routes"),
    path("routes/apart/", routes.keep_apart, name="keep_apart"),
    path("replay-tool/", recordings.replay_tool, name="replay_tool"),
    path("cycles/open/", overview.open_cycle, name="open_cycle"),
    path("journeys/", journeys.journey_list, name="journeys"),
    path("journeys.csv", journeys.journey_export, name="journeys_csv"),
    path("journeys/<slug:journey_id>/", journeys.journey_detail, name="journey"),
    path("packs/", packs.pack_list, name="packs"),
    path("packs/build/", packs.build, name="build"),
    path("packs/<slug:pack_id>/", packs.pack_detail, name="pack"),
    path("packs/<slug:pack_id>/evidence.json", packs.pack_document, name="pack_document"),
    path("packs/<slug:pack_id>/figures.jsonl.gz", packs.pack_figures, name="pack_figures"),
    path("packs/<slug:pack_id>/<slug:signal_id>/", packs.pack_signal, name="pack_signal"),
]

urlpatterns = [
    path("tracker.js", public.tracker, name="tracker"),
    path("api/telemetry/events", public.events, name="telemetry"),
    path("t/<slug:slug>/observations/", include((workspace, "observations"))),
]
