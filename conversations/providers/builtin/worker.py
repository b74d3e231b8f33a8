"""The process that runs a built-in model: `python worker.py HUB_ID_OR_FOLDER`.

Loading a model holds the interpreter lock for seconds, and running out of memory kills the
process, so neither happens in the server. Requests come as JSON lines on standard input, and
reports leave the same way. It imports nothing of Chatsite, and ends when its input closes.
"""

import json
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Report = Callable[..., None]

_MODEL_FILES = ["*.json", "*.safetensors", "*.jinja", "merges.txt", "tokenizer.model"]
_SUBFOLDERS = ["*/*"]
# Each one kept can take 60 MB.
_CACHED_PROMPTS = 4


class Requests:
    """Those still wanted, by id, in order of arrival."""

    def __init__(self) -> None:
        self._wanted: dict[int, dict[str, Any]] = {}
        self._changed = threading.Condition()

    def read_forever(self) -> None:
        for line in sys.stdin:
            request = json.loads(line)
            if request.get("cancel"):
                self.drop(request)
                continue
            with self._changed:
                self._wanted[request["id"]] = request
                self._changed.notify()
        os._exit(0)

    def drop(self, request: dict[str, Any]) -> None:
        with self._changed:
            self._wanted.pop(request["id"], None)

    def first(self, *, wait: bool) -> dict[str, Any] | None:
        with self._changed:
            if wait:
                self._changed.wait_for(lambda: self._wanted)
            return min(self._wanted.values(), key=lambda r: not r["urgent"], default=None)


def find_or_download(source: str, report: Report) -> str:
    if Path(source).expanduser().is_dir():
        return str(Path(source).expanduser())
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import tqdm

    options: dict[str, Any] = {"allow_patterns": _MODEL_FILES, "ignore_patterns": _SUBFOLDERS}
    try:
        folder = snapshot_download(source, local_files_only=True, **options)
        if any(Path(folder).glob("*.safetensors")):
            return folder
    except FileNotFoundError:
        report(stage="download", done=0, total=0)

    total = sum(file.file_size or 0 for file in snapshot_download(source, dry_run=True, **options))

    class Meter(tqdm):
        done = 0
        reported_at = 0.0

        def update(self, n: float | None = 1) -> None:
            # The hub counts bytes twice, as received and as written. Either shows progress.
            self.done += int(n or 0)
            if self.done > Meter.done and time.monotonic() - Meter.reported_at > 0.25:
                Meter.done, Meter.reported_at = self.done, time.monotonic()
                report(stage="download", done=min(self.done, total), total=total)

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **{**kwargs, "disable": True})
            self.done = 0

    return snapshot_download(source, tqdm_class=Meter, **options)


def answer(runner: Any, request: dict[str, Any], requests: Requests, report: Report) -> None:
    """Returns early, leaving the request to start again, when an urgent one arrives."""
    from mistralrs import ChatCompletionRequest

    chunks = runner.send_chat_completion_request(
        ChatCompletionRequest(
            model="default",
            messages=request["messages"],
            max_tokens=request["max_tokens"],
            temperature=0.3,
            top_p=0.9,
            repetition_penalty=1.05,
            stream=True,
        )
    )
    # Text that may yet be started again is held back until it is complete.
    held = ""
    for chunk in chunks:
        if requests.first(wait=False) is not request:
            return
        choice = chunk.choices[0]
        held += choice.delta.content or ""
        if request["urgent"] or choice.finish_reason:
            report(id=request["id"], text=held)
            held = ""
        if choice.finish_reason:
            report(
                id=request["id"],
                finish_reason=choice.finish_reason,
                input_tokens=chunk.usage.prompt_tokens,
                output_tokens=chunk.usage.completion_tokens,
            )
            requests.drop(request)
            return
    raise RuntimeError("The model stopped without finishing.")


def main(source: str) -> None:
    # mistralrs logs to standard output, so the reports get a descriptor of their own.
    reports = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)

    def report(**fields: object) -> None:
        reports.write(json.dumps(fields) + "\n")

    requests = Requests()
    threading.Thread(target=requests.read_forever, daemon=True).start()
    stage = "download"
    try:
        folder = find_or_download(source, report)
        stage = "load"
        report(stage=stage)
        from mistralrs import ModelDType, Runner, Which

        # Smaller number types are slower on a CPU.
        which: Any = Which.Plain(model_id=folder, dtype=ModelDType.F32)
        runner = Runner(which=which, token_source="none", prefix_cache_n=_CACHED_PROMPTS)
    except Exception as error:
        report(stage=stage, error=f"{type(error).__name__}: {error}")
        os._exit(1)
    report(stage="ready")
    while request := requests.first(wait=True):
        report(id=request["id"], started=True)
        try:
            answer(runner, request, requests, report)
        except Exception as error:
            report(id=request["id"], error=str(error))
            requests.drop(request)


if __name__ == "__main__":
    main(sys.argv[1])
