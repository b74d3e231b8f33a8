"""Anthropic's Messages API."""

import json
import re
from dataclasses import dataclass

from tests.support.provider import prompt_cache, schemas
from tests.support.provider.openai_chat import text_of
from tests.support.provider.script import (
    Call,
    Item,
    Received,
    Search,
    Think,
    file_item,
    halves,
    new_id,
    require,
    sign,
    sse,
)

_BINDING_MODELS = ("claude-haiku-5-5", "claude-sonnet-5-5", "claude-opus-5-5", "claude-fable-5-2")
_BAD_SIGNATURE = "Invalid `signature` in `thinking` block"


@dataclass
class LongSearch(Search):
    """A search that finds a page of a real page's size."""

    page_characters: int = 24_000


def _error(status, kind, message):
    return status, {"type": "error", "error": {"type": kind, "message": message}}


def rejection(message):
    return _error(400, "invalid_request_error", message)


ERRORS = {
    "bad_key": _error(401, "authentication_error", "invalid x-api-key"),
    "quota": rejection("Your credit balance is too low to access the Anthropic API."),
    "rate_limit": _error(429, "rate_limit_error", "This request would exceed your rate limit."),
    "overloaded": _error(529, "overloaded_error", "Overloaded"),
    "overflow": rejection("prompt is too long: 250000 tokens > 200000 maximum"),
}


def _check_settings(body):
    require("temperature" not in body, "`temperature` is not supported in version 2026-10-21")
    marks = [block for block in prompt_cache.anthropic_blocks(body) if block.is_marked]
    require(len(marks) <= 4, "A maximum of 4 blocks with cache_control may be provided")
    for tool in body.get("tools") or ():
        if "input_schema" in tool:
            schemas.check_for_anthropic(tool["input_schema"])


def _cites(body):
    """The newer search tools are called from code unless told otherwise, and then cite nothing."""
    return all(
        tool["type"] == "web_search_20250305" or tool.get("allowed_callers") == ["direct"]
        for tool in body.get("tools") or ()
        if tool.get("type", "").startswith("web_search")
    )


def _signature(thinking, model, body, earlier_messages):
    """Sign thinking. A binding model's signature also covers all that came before its message.

    Earlier thinking and cache marks are no part of that, since Anthropic lets a client remove them.
    """
    if not model.startswith(_BINDING_MODELS):
        return sign(thinking, model)
    before = prompt_cache.anthropic_blocks({**body, "messages": earlier_messages})
    prefix = [block.text for block in before if '"type": "thinking"' not in block.text]
    return f"{sign(thinking, model)}.{sign(prefix)}"


def _accepts_thinking(block, model, body, earlier_messages):
    """Return whether the model gets a block of thinking. A stale one is refused or dropped."""
    expected = _signature(block["thinking"], model, body, earlier_messages)
    sent = block.get("signature", "")
    require(sent.split(".")[0] == expected.split(".")[0], _BAD_SIGNATURE)
    binding = body.get("thinking", {}).get("block_binding", {})
    if binding.get("prefix_mismatch_behavior") == "drop_block":
        return sent == expected
    require(sent == expected, f"{_BAD_SIGNATURE}. The block is bound to a different conversation.")
    return True


def read(body, model):
    require(body.get("max_tokens"), "max_tokens: Field required")
    require(body["messages"][0]["role"] == "user", "The first message must be the user's")
    _check_settings(body)
    items, open_calls, seen, found = [], {}, set(), set()
    for index, message in enumerate(body["messages"]):
        role, blocks = message["role"], message["content"]
        blocks = [{"type": "text", "text": blocks}] if isinstance(blocks, str) else blocks
        require(blocks, "All messages must have non-empty content")
        require(blocks[-1]["type"] != "thinking", "The final block cannot be `thinking`")
        awaited, open_calls = open_calls, {}
        for block in blocks:
            if block["type"] == "text":
                require(block["text"].strip(), "text content blocks must not be blank")
                require(not awaited, "tool_result blocks must come first")
                for citation in block.get("citations") or ():
                    require(citation["url"] in found, "Could not find search result for citation")
                items.append(Item(role, block["text"]))
            elif block["type"] == "web_search_tool_result":
                found.update(page["url"] for page in block["content"])
                sealed = "".join(page["encrypted_content"] for page in block["content"])
                items.append(Item("search", sealed))
            elif block["type"] in ("image", "document"):
                items.append(file_item(block["source"]["media_type"], block["source"]["data"]))
            elif block["type"] == "thinking":
                if _accepts_thinking(block, model, body, body["messages"][:index]):
                    items.append(Item("thinking", block["thinking"], signed=True))
            elif block["type"] == "tool_use":
                require(re.fullmatch(r"[\w-]+", block["id"], re.ASCII), "Bad tool_use.id")
                require(block["id"] not in seen, "tool_use ids must be unique")
                seen.add(block["id"])
                open_calls[block["id"]] = block["name"]
                items.append(Item("call", json.dumps(block["input"]), block["name"]))
            elif block["type"] == "tool_result":
                require(block["tool_use_id"] in awaited, "Unexpected tool_use_id")
                name = awaited.pop(block["tool_use_id"])
                items.append(Item("result", text_of(block["content"]), name))
        require(not awaited, "tool_use ids were found without tool_result blocks right after")
    require(not open_calls, "tool_use ids were found without tool_result blocks right after")
    tools = body.get("tools") or ()
    names = [tool["name"] for tool in tools if "input_schema" in tool]
    searches = any(tool.get("type", "").startswith("web_search") for tool in tools)
    return Received("anthropic", model, text_of(body.get("system")), items, names, searches, body)


def _event(name, **fields):
    return sse({"type": name, **fields}, name)


class Writer:
    def __init__(self, request):
        self._request, self._index, self._open, self._called = request, -1, None, False

    def _begin(self, **block):
        yield from self._close()
        self._index, self._open = self._index + 1, block["type"]
        yield _event("content_block_start", index=self._index, content_block=block)

    def _delta(self, **delta):
        return _event("content_block_delta", index=self._index, delta=delta)

    def _close(self):
        if self._open:
            self._open = None
            yield _event("content_block_stop", index=self._index)

    def _use(self, kind, call_id, name, args):
        yield from self._begin(type=kind, id=call_id, name=name, input={})
        for piece in halves(args):
            yield self._delta(type="input_json_delta", partial_json=piece)

    def start(self):
        message = {"id": new_id("msg"), "type": "message", "role": "assistant", "content": []}
        read, written = prompt_cache.use_anthropics(self._request)
        usage = {
            "input_tokens": self._request.tokens - read - written,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "output_tokens": 1,
        }
        yield _event(
            "message_start", message=message | {"model": self._request.model, "usage": usage}
        )

    def write(self, step):
        if isinstance(step, Think):
            yield from self._begin(type="thinking", thinking="", signature="")
            yield self._delta(type="thinking_delta", thinking=step.text)
            body = self._request.body
            signature = _signature(step.text, self._request.model, body, body["messages"])
            yield self._delta(type="signature_delta", signature=signature)
        elif isinstance(step, Call):
            self._called = True
            yield from self._use("tool_use", new_id("toolu"), step.name, step.args)
        elif isinstance(step, Search):
            call_id, page = new_id("srvtoolu"), {"url": step.url, "title": step.title}
            yield from self._use("server_tool_use", call_id, "web_search", {"query": step.query})
            sealed = "s" * getattr(step, "page_characters", 6)
            found = [{"type": "web_search_result", "encrypted_content": sealed, **page}]
            yield from self._begin(
                type="web_search_tool_result", tool_use_id=call_id, content=found
            )
            yield from self._begin(type="text", text="", citations=[])
            citation = {"type": "web_search_result_location", "encrypted_index": "sealed", **page}
            if _cites(self._request.body):
                yield self._delta(type="citations_delta", citation={**citation, "cited_text": "…"})
            yield self._delta(type="text_delta", text=step.text)
        else:
            if self._open != "text":
                yield from self._begin(type="text", text="")
            yield self._delta(type="text_delta", text=step)

    def end(self, ending, written):
        yield from self._close()
        reason = "max_tokens" if ending == "length" else "tool_use" if self._called else "end_turn"
        delta = {"stop_reason": reason, "stop_sequence": None}
        yield _event("message_delta", delta=delta, usage={"output_tokens": written})
        yield _event("message_stop")
