"""Starts real llama.cpp and Ollama servers on loopback, with a real model of 135M parameters."""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx2
import pytest

from conversations.models import ChatModel
from tests.support import gguf_model
from tests.support.clients import Visitor
from tests.support.server import eventually, free_port, is_listening

HERE = Path(__file__).parent
# A longer reply would only make the tests slower.
REPLY_TOKENS = 40


def program(name):
    path = shutil.which(name)
    if path is None:
        pytest.skip(f"{name} is not on the PATH. See “Real model servers” in docs/development.md.")
    return path


@contextmanager
def running(command, port, log, **environment):
    """Run a server until the block ends, and yield its address."""
    with (
        httpx2.Client() as client,
        log.open("w") as output,
        subprocess.Popen(
            command, env=os.environ | environment, stdout=output, stderr=output
        ) as process,
    ):

        def is_ready():
            assert process.poll() is None, log.read_text()
            return is_listening(port) and client.get(f"{url}/v1/models").is_success

        url = f"http://127.0.0.1:{port}"
        try:
            eventually(is_ready, 120)
            yield url
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def model_file(model_folder):
    return gguf_model.cached(model_folder)


@pytest.fixture
def llama_cpp(request, tmp_path):
    """Returns a function that starts llama-server and returns its address."""
    executable = program("llama-server")
    model_file = request.getfixturevalue("model_file")

    def start(*, window, with_tools=False, reply_tokens=REPLY_TOKENS, options=()):
        port = free_port()
        command = [executable, "--model", model_file, "--alias", "smol", "--port", str(port)]
        command += ["--ctx-size", str(window), "--predict", str(reply_tokens), "--temp", "0"]
        command += ["--parallel", "1", "--threads", "1", "--jinja", "--no-warmup", *options]
        if with_tools:
            command += ["--chat-template-file", HERE / "with_tools.jinja"]
        return servers.enter_context(running(command, port, tmp_path / f"llama-{port}.log"))

    with ExitStack() as servers:
        yield start


class Ollama:
    def __init__(self, executable, url, folder, model_file):
        self.url = url
        self.log = folder / "ollama.log"
        self._executable = executable
        self._folder = folder
        self._model_file = model_file

    def create(self, name, *, window, with_tools=False, reply_tokens=REPLY_TOKENS):
        """Add a model, without loading it."""
        lines = [
            f"FROM {self._model_file}",
            f"PARAMETER num_ctx {window}",
            f"PARAMETER num_predict {reply_tokens}",
            "PARAMETER num_thread 1",
        ]
        if with_tools:
            lines.append(f'TEMPLATE """{(HERE / "with_tools.gotmpl").read_text()}"""')
        modelfile = self._folder / "Modelfile"
        modelfile.write_text("\n".join(lines))
        subprocess.run(
            [self._executable, "create", name, "--file", modelfile],
            env=os.environ | {"OLLAMA_HOST": self.url, "HOME": str(self._folder)},
            check=True,
            capture_output=True,
        )

    def loaded_models(self):
        return [model["name"] for model in httpx2.get(f"{self.url}/api/ps").json()["models"]]


@pytest.fixture
def ollama(request, tmp_path):
    executable = program("ollama")
    model_file = request.getfixturevalue("model_file")
    port = free_port()
    environment = {
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_MODELS": str(tmp_path / "models"),
        "HOME": str(tmp_path),
    }
    with running([executable, "serve"], port, tmp_path / "ollama.log", **environment) as url:
        yield Ollama(executable, url, tmp_path, model_file)
    # pytest keeps its recent temporary folders, and this holds a copy of the model.
    shutil.rmtree(tmp_path / "models")


@pytest.fixture
def connect(stranger):
    """Returns a function that fills in the Connect page, and returns the new model's key."""

    def connect(kind, url, name, *, api=stranger, typed_window=None):
        page = Visitor(api.server, api.user)
        page.submit(
            "/connect", kind=kind, base_url=url, name=name, has_tools="on"
        ).raise_for_status()
        if typed_window:
            ChatModel.objects.filter(name=name).update(window=typed_window)
        keys = [model["id"] for model in api.get("/models").json()["items"]]
        [key] = [key for key in keys if key.startswith(kind) and key.endswith(f":{name}")]
        return key

    return connect
