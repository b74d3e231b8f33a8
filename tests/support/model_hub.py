"""A stand-in for Hugging Face on loopback, so that a test can download a model that is cached."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from huggingface_hub import hf_hub_download, try_to_load_from_cache

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The files are asked for by name, since a mirror of the hub may not list a commit's files.
_MODEL_FILES = [
    "config.json",
    "generation_config.json",
    "merges.txt",
    "model.safetensors",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
]


def cached_model(name):
    """Return the model's folder in the user's own cache. Only the first run downloads it."""
    paths = [
        try_to_load_from_cache(name, file) or hf_hub_download(name, file) for file in _MODEL_FILES
    ]
    return Path(paths[0]).parent


class ModelHub(ThreadingHTTPServer):
    """Serves one model. It stops halfway through the weights until `send_the_rest` is set."""

    def __init__(self, name, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.name, self.folder = name, folder
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.send_the_rest = threading.Event()
        # If this is set, the connection is closed halfway through the weights.
        self.hangs_up = False
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.send_the_rest.set()
        self.shutdown()
        self.server_close()


def _id_of(file):
    return hashlib.sha1(file.name.encode()).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, folder = urlsplit(self.path).path, self.server.folder
        files = {file.name: file for file in folder.iterdir()}
        if "/tree/" in path:
            self._send_json(
                [
                    {"type": "file", "path": name, "size": file.stat().st_size, "oid": _id_of(file)}
                    for name, file in files.items()
                ]
            )
        elif path.startswith("/api/models/"):
            siblings = [{"rfilename": name} for name in files]
            # The cache names a model's folder for its commit.
            self._send_json({"id": self.server.name, "sha": folder.name, "siblings": siblings})
        elif file := files.get(path.rpartition("/")[2]):
            self._send_file(file)
        else:
            self.send_error(404)

    do_HEAD = do_GET

    def _send_headers(self, size, **headers):
        self.send_response(200)
        self.send_header("Content-Length", size)
        self.send_header("X-Repo-Commit", self.server.folder.name)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _send_json(self, value):
        body = json.dumps(value).encode()
        self._send_headers(len(body))
        self.wfile.write(body)

    def _send_file(self, file):
        size = file.stat().st_size
        self._send_headers(size, ETag=f'"{_id_of(file)}"')
        if self.command == "HEAD":
            return
        with file.open("rb") as source:
            if file.suffix == ".safetensors":
                self.wfile.write(source.read(size // 2))
                if self.server.hangs_up:
                    return
                self.server.send_the_rest.wait()
            shutil.copyfileobj(source, self.wfile)

    def log_message(self, *arguments):
        pass
