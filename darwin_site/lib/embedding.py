"""Sentence embeddings, computed in this process. Without the model, `embedder()` gives None."""

import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from django.conf import settings

from darwin_site.errors import Refusal
from darwin_site.lib.residency import Resident

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

logger = logging.getLogger(__name__)

MODEL = "Xenova/all-MiniLM-L6-v2"
# Stored vectors stay comparable only while the weights stay the same.
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
TOKENIZER, WEIGHTS = FILES = ("tokenizer.json", "onnx/model.onnx")
DIMENSIONS = 384
MAX_TOKENS = 256
MAX_THREADS = 4


class Embedder:
    def __init__(self, source: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        tokenizer = Tokenizer.from_file(source / TOKENIZER)
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(
            str(source / WEIGHTS), options, providers=["CPUExecutionProvider"]
        )

    def embed(self, text: str) -> "NDArray[np.float32]":
        """A vector of length one. Text past `MAX_TOKENS` is not read."""
        import numpy as np

        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        masks = {"attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = self._session.run(None, {"input_ids": ids, **masks})[0][0].mean(axis=0)
        return np.asarray(mean / np.linalg.norm(mean), dtype=np.float32)

    def embed_all(self, texts: Sequence[str]) -> "list[NDArray[np.float32]]":
        """Each text runs alone: in a padded batch, its neighbours would change its last digits."""
        with ThreadPoolExecutor(threads()) as pool:
            return list(pool.map(self.embed, texts))


def threads() -> int:
    return min(MAX_THREADS, os.cpu_count() or 1)


def is_off() -> bool:
    return settings.DARWIN_EMBEDDING_MODEL == "off"


def may_download() -> bool:
    return not settings.DARWIN_EMBEDDING_MODEL


def folder() -> Path:
    return Path(settings.DARWIN_EMBEDDING_MODEL or settings.DARWIN_HOME / "models" / MODEL)


def is_present() -> bool:
    return not is_off() and all((folder() / name).is_file() for name in FILES)


def embedder() -> Embedder | None:
    """Loaded on first use. This never downloads, so a request may call it."""
    return _load(folder(), (folder() / WEIGHTS).stat().st_mtime) if is_present() else None


@Resident
def _load(source: Path, modified: float) -> Embedder | None:
    try:
        return Embedder(source)
    except Exception as error:  # onnxruntime has no narrower class for a damaged file
        logger.warning("The embedding model in %s cannot be loaded: %s", source, error)
        return None


def obtain() -> Embedder:
    """Download the model if need be, or refuse with the cause. For jobs and commands only."""
    if may_download() and not is_present():
        download(MODEL, REVISION, FILES, folder(), setting="DARWIN_EMBEDDING_MODEL")
    if loaded := embedder():
        return loaded
    raise Refusal("no_embedding_model", why_missing())


def why_missing() -> str:
    if is_off():
        return "DARWIN_EMBEDDING_MODEL is off. Unset it to use the model."
    if is_present():
        return f"The model in {folder()} is damaged. Delete that folder, or copy it there again."
    if may_download():
        return f"{MODEL} has not been downloaded."
    return f"DARWIN_EMBEDDING_MODEL must name a folder that holds {TOKENIZER} and {WEIGHTS}."


def download(model: str, revision: str, files: Sequence[str], into: Path, *, setting: str) -> None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    # Its own handler would write each retry a second time, and with no masking.
    logging.getLogger("huggingface_hub").handlers.clear()
    try:
        for name in files:
            hf_hub_download(model, name, revision=revision, local_dir=into)
    except Exception as error:  # the hub's client passes on those of its transports
        raise Refusal(
            "no_embedding_model",
            f"{model} could not be downloaded ({type(error).__name__}). Allow Darwin to reach "
            f"Hugging Face, or set {setting} to a folder that holds the model.",
        ) from error
