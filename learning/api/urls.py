"""These share /v1 with the vault, which answers every other address, so must come before it."""

from django.urls import path, re_path

from learning.api import chat

UNSUPPORTED = (
    "assistants|audio|batches|chat|completions|containers|conversations|embeddings|files"
    "|fine_tuning|images|moderations|realtime|responses|threads|uploads|vector_stores|videos"
)

urlpatterns = [
    path("v1/chat/completions", chat.create_completion, name="chat_completions"),
    path("v1/models", chat.list_models),
    path("v1/models/<path:name>", chat.read_model),
    re_path(rf"^v1/(?:{UNSUPPORTED})(?:/|$)", chat.unsupported),
]
