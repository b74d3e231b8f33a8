"""The process that embeds texts: `python -m conversations.providers.encoder.worker FOLDER`.

Requests arrive on standard input and replies leave on standard output, each a pickled dict. The
first reply says whether the model has loaded. The process exits when its input closes.
"""

import os
import pickle
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from conversations.providers.encoder.files import DIMENSIONS

if TYPE_CHECKING:
    from conversations.providers.encoder.model import Model, Whitening

# The id of the reply that follows loading the model. Requests are numbered from 1.
LOADING = 0


class Replies:
    """Writes whole replies to the server, from any thread."""

    def __init__(self) -> None:
        # A library may print to standard output, so the replies get a descriptor of their own.
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        self._lock = threading.Lock()

    def send(self, **reply: object) -> None:
        with self._lock:
            try:
                pickle.dump(reply, self._output)
                self._output.flush()
            except BrokenPipeError:
                # The server has ended.
                os._exit(0)


@dataclass(frozen=True)
class Work:
    """One request. Each item taken from `steps` embeds one batch, and the last sends the reply."""

    id: int
    owner_id: int | None
    steps: Iterator[None]


class Lane:
    """The requests of one kind. Their owners take turns, and so do each owner's requests."""

    def __init__(self) -> None:
        self._waiting: list[Work] = []
        self._changed = threading.Condition()

    def add(self, work: Work) -> None:
        with self._changed:
            self._waiting.append(work)
            self._changed.notify()

    def drop(self, request_id: int) -> None:
        with self._changed:
            self._waiting = [work for work in self._waiting if work.id != request_id]

    def run_forever(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                work = self._waiting[0]
            try:
                next(work.steps)
            except StopIteration:
                self.drop(work.id)
            with self._changed:
                # The owner's requests go to the back, with this one last.
                self._waiting.sort(key=lambda each: (each.owner_id == work.owner_id, each is work))


def answer(
    request: dict[str, Any], model: "Model", whitening: "Whitening", replies: Replies
) -> Iterator[None]:
    """Embed a request's texts and words, pausing between batches, and send the reply."""
    texts = request["texts"] + request["words"]
    first_word = len(request["texts"])
    remaining = len(texts)
    try:
        vectors = np.empty((len(texts), DIMENSIONS), np.float32)
        for positions, batch in model.embed_in_batches(texts):
            is_word = np.array(positions) >= first_word
            batch[is_word] = whitening.apply(batch[is_word])
            vectors[positions] = batch
            remaining -= len(positions)
            if remaining:
                yield
    except Exception as error:
        replies.send(id=request["id"], error=f"{type(error).__name__}: {error}")
    else:
        replies.send(id=request["id"], vectors=vectors)


def main(folder: Path) -> None:
    replies = Replies()
    # Each kind has a thread of its own, so a query never waits for passages.
    lanes = {"query": Lane(), "document": Lane()}
    try:
        # Imported here, so that a library that cannot load is reported as any other cause is.
        from conversations.providers.encoder.model import Model, Whitening

        model = Model(folder, callers=len(lanes))
        whitening = Whitening.load(folder)
        # The first batch is slow, and should not be a user's.
        list(model.embed_in_batches(["hello"]))
    except Exception as error:
        replies.send(id=LOADING, error=f"{type(error).__name__}: {error}")
        return
    replies.send(id=LOADING, vectors=None)
    for lane in lanes.values():
        threading.Thread(target=lane.run_forever, daemon=True).start()
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        request = pickle.load(sys.stdin.buffer)
        lane = lanes[request["kind"]]
        if request.get("cancel"):
            lane.drop(request["id"])
        else:
            steps = answer(request, model, whitening, replies)
            lane.add(Work(request["id"], request["owner_id"], steps))
    os._exit(0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
