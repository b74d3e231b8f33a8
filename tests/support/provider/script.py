"""What the provider is told to say, and what it understood of a request, for every protocol."""

import base64
import hashlib
import json
import random
import re
import threading
import uuid
from dataclasses import dataclass, field, replace


class Rejected(Exception):
    """The request is one that the real provider answers with 400."""


def require(condition, complaint):
    if not condition:
        raise Rejected(complaint)


def sign(*facts):
    """A signature that survives restarts, and that only the same facts reproduce."""
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:16]}"


@dataclass
class Think:
    text: str


@dataclass
class Call:
    name: str
    args: dict = field(default_factory=dict)


@dataclass
class Search:
    """The provider's own web search, and the text that cites what it found."""

    query: str
    url: str
    title: str
    text: str


@dataclass
class Raw:
    """Text that goes into the stream as it is, for a shape that the protocol's writer lacks."""

    text: str


@dataclass
class HttpError:
    """An answer with any status and headers. A body that is not a string is sent as JSON."""

    status: int
    body: object
    content_type: str = "application/json"
    headers: dict = field(default_factory=dict)


@dataclass
class Pause:
    seconds: float


class Wait:
    """Holds the stream until the test lets it go."""

    def __init__(self):
        self.reached = threading.Event()
        self.released = threading.Event()

    def release(self):
        self.released.set()


class Reply:
    """Steps are strings (one chunk of text each), functions that give one, and the classes above.

    `ending` is "stop", "length", "close" (cleanly, but early) or "drop" (the connection).
    `error` answers with a failure instead: a name from the protocol's ERRORS, (status, body),
    or an HttpError.
    """

    def __init__(self, *steps, ending="stop", error=None, gap=0.0):
        self.steps, self.ending, self.error, self.gap = steps, ending, error, gap


@dataclass(frozen=True)
class Item:
    # user, assistant, thinking, call or result; or file, with its media type as the name.
    kind: str
    text: str = ""
    name: str = ""
    signed: bool = False
    data: bytes = b""


_FILE_STARTS = {"image/png": b"\x89PNG", "image/jpeg": b"\xff\xd8\xff", "application/pdf": b"%PDF-"}


def file_item(media_type, encoded):
    """Of the kinds that every provider takes, and within the smallest limit."""
    data = base64.b64decode(encoded, altchars="-_" if "_" in encoded or "-" in encoded else None)
    require(media_type in _FILE_STARTS, f"Unsupported media type {media_type}")
    require(data.startswith(_FILE_STARTS[media_type]), "The file does not match its media type")
    require(media_type == "application/pdf" or len(encoded) < 5 * 2**20, "The image is over 5 MB")
    return Item("file", name=media_type, data=data)


def files_in(content):
    """OpenAI's two APIs both take them as data URLs, under various keys."""
    urls = re.findall(r'"data:([\w/]+);base64,([^"]*)"', json.dumps(content))
    return [file_item(*url) for url in urls] if isinstance(content, list) else []


_TODAY = re.compile(r"\(Today is (\w+, [\d-]+)\.\)\n\n")


@dataclass
class Received:
    protocol: str
    model: str
    instructions: str
    items: list[Item]
    tools: list[str]
    web_search: bool
    body: dict
    key: str = ""
    tokens: int = 0
    refusal: str = ""
    hung_up: threading.Event = field(default_factory=threading.Event)
    # The date that came with the new message, such as "Monday, 2026-03-02".
    today: str = ""

    def set_date_aside(self):
        """Moves the date to `today`, so that tests can compare `items` with what was typed."""
        dated = [index for index, item in enumerate(self.items) if _TODAY.search(item.text)]
        if dated:
            item = self.items[dated[-1]]
            self.today = _TODAY.search(item.text)[1]
            self.items[dated[-1]] = replace(item, text=_TODAY.sub("", item.text, count=1))

    @property
    def kinds(self):
        return [item.kind for item in self.items]

    @property
    def files(self):
        return [item for item in self.items if item.kind == "file"]

    @property
    def said(self):
        return [item.text for item in self.items if item.kind in ("user", "assistant")]

    @property
    def text(self):
        return "\n".join([self.instructions, *(item.text for item in self.items)])

    @property
    def purpose(self):
        if "You write the title" in self.instructions:
            return "title"
        if "You find lasting facts" in self.instructions:
            return "learning"
        return "summary" if "You write the summary" in self.instructions else "chat"


def count_tokens(text):
    """Four ASCII characters to a token, or two of any other script."""
    other = len(text) - len(text.encode("ascii", "ignore"))
    return (len(text) - other) // 4 + other // 2 + 1


def sse(data, event=None):
    return (f"event: {event}\n" if event else "") + f"data: {json.dumps(data)}\n\n"


def halves(args):
    """Arguments arrive in pieces that are not JSON by themselves."""
    text = json.dumps(args)
    return text[: len(text) // 2], text[len(text) // 2 :]


def keep_code_words(request):
    """Writes a summary that lists the words such as CODE7 that it was shown."""
    if request.purpose != "summary":
        return Reply("Ok.")
    return Reply("Remember: " + " ".join(dict.fromkeys(re.findall(r"CODE\d+", request.text))))


def vector_of(text):
    """An embedding that knows two topics, each in two languages. Any other text is its own."""
    topics = [("dog", "כלב"), ("flight", "טיסה")]
    known = [float(any(word in text for word in words)) for words in topics]
    chance = random.Random(text)
    return known + [chance.gauss(0, 0.02) for _ in range(254)]
