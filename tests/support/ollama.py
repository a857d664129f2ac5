"""A real Ollama on a port of its own, with a model small enough for any machine."""

import json
import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from platformdirs import user_cache_path

from tests.support.programs import find_program, free_port, missing, wait_for

MODEL = "smollm2-135m"
SOURCE = "https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main"
FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
# One thread: several spin against each other when the other tests keep the cores busy.
MODELFILE = '''FROM .
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
PARAMETER temperature 0
PARAMETER num_thread 1
'''


@contextmanager
def running_ollama():
    """Yields the server's address. The model is made once, and kept in the user's cache."""
    program = find_program("ollama", hint="see https://ollama.com/download, or run .ci/run")
    cache = user_cache_path("darwin-tests", ensure_exists=True)
    address = f"http://127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory() as scratch:
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": scratch,
            "OLLAMA_HOST": address,
            "OLLAMA_MODELS": str(cache / "ollama"),
            "OLLAMA_NO_CLOUD": "1",
        }
        server = subprocess.Popen([program, "serve"], env=environment, start_new_session=True)
        try:
            if MODEL not in wait_for(lambda: _listing(address), "Ollama to start"):
                folder = _download(Path(scratch) / "weights")
                subprocess.run([program, "create", MODEL], cwd=folder, env=environment, check=True)
            yield address
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(10)
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def weights():
    """The model as a GGUF file, which is how Ollama keeps it."""
    store = user_cache_path("darwin-tests") / "ollama"
    if not (found := list(store.glob(f"manifests/*/*/{MODEL}/latest"))):
        with running_ollama():
            return weights()
    layers = json.loads(found[0].read_text())["layers"]
    digest = next(one["digest"] for one in layers if one["mediaType"].endswith(".model"))
    return store / "blobs" / digest.replace(":", "-")


def _listing(address):
    with suppress(httpx.TransportError):
        return httpx.get(f"{address}/api/tags", trust_env=False).text


def _download(folder):
    folder.mkdir()
    (folder / "Modelfile").write_text(MODELFILE)
    for name in FILES:
        try:
            with (
                httpx.stream("GET", f"{SOURCE}/{name}", follow_redirects=True, timeout=300) as got,
                (folder / name).open("wb") as file,
            ):
                file.writelines(got.raise_for_status().iter_bytes())
        except httpx.HTTPError as error:
            missing(f"The test model cannot be downloaded from Hugging Face: {error}")
    return folder
