"""A real llama.cpp server on a port of its own, with the model that the tests give Ollama."""

import subprocess
from contextlib import contextmanager, suppress

import httpx
from platformdirs import user_cache_path

from tests.support.ollama import MODEL, weights
from tests.support.programs import find_program, free_port, wait_for


@contextmanager
def running_llama_cpp(window):
    """Yields the address of its OpenAI-compatible API."""
    program = find_program("llama-server", hint="install llama.cpp, or run .ci/run")
    port = free_port()
    options = f"--port {port} --ctx-size {window} --parallel 1 --threads 1 --temp 0"
    options += " --host 127.0.0.1 --offline --no-webui --no-warmup --chat-template chatml"
    command = [program, "--model", _quantised(), *options.split()]
    # One thread: several spin against each other when the other tests keep the cores busy.
    with subprocess.Popen(command, env={"OMP_NUM_THREADS": "1"}) as server:
        try:
            wait_for(lambda: _is_ready(port), "llama.cpp to start")
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _quantised():
    """At 16 bits it writes several times more slowly."""
    file = user_cache_path("darwin-tests") / f"{MODEL}-q8.gguf"
    if not file.exists():
        partial = file.with_suffix(".partial")
        program = find_program("llama-quantize", hint="it comes with llama.cpp")
        subprocess.run([program, weights(), partial, "Q8_0", "1"], check=True)
        partial.rename(file)
    return file


def _is_ready(port):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
