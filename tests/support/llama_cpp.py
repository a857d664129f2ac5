"""A real llama.cpp server on a port of its own, with the model that the tests give Ollama."""

import subprocess
from contextlib import contextmanager, suppress

import httpx

from tests.support.ollama import weights
from tests.support.programs import find_program, free_port, wait_for


@contextmanager
def running_llama_cpp(window):
    """Yields the address of its OpenAI-compatible API."""
    program = find_program("llama-server", hint="install llama.cpp, or run .ci/run")
    port = free_port()
    options = f"--port {port} --ctx-size {window} --parallel 1 --threads 1 --temp 0"
    options += " --host 127.0.0.1 --offline --no-webui --no-warmup --chat-template chatml"
    with subprocess.Popen([program, "--model", weights(), *options.split()], env={}) as server:
        try:
            wait_for(lambda: _is_ready(port), "llama.cpp to start")
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _is_ready(port):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
