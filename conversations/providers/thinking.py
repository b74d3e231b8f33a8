"""Turns a thinking effort into the settings that each kind of provider takes.

Several services answer an effort that they do not know with an error, so they get the nearest one
that the model has, or none.
"""

from collections.abc import Collection
from typing import Any

from pydantic_ai.profiles.anthropic import anthropic_model_profile
from pydantic_ai.profiles.grok import grok_model_profile
from pydantic_ai.profiles.openai import openai_model_profile

from conversations.models import ChatModel, ProviderKind

# The values of `reasoning_effort`, from least to most.
_EFFORTS = ("none", "minimal", "low", "medium", "high")
# The efforts that models take, by how their names start. Other models of these services take none.
_EFFORTS_BY_NAME = {
    ProviderKind.GROQ: {
        "openai/gpt-oss": ("low", "medium", "high"),
        # These think unless they are told not to, and have no levels.
        "qwen/qwen3": ("none",),
    },
    ProviderKind.MISTRAL: {
        "mistral-small-latest": ("none", "high"),
        "mistral-small-26": ("none", "high"),
        "mistral-medium-latest": ("none", "high"),
        "mistral-medium-3": ("none", "high"),
        "mistral-medium-26": ("none", "high"),
        "magistral-small-latest": ("none", "high"),
        "magistral-medium-latest": ("none", "high"),
        "mistral-large-latest": ("low", "medium", "high"),
        "mistral-large-4": ("low", "medium", "high"),
    },
}


def is_openai_model(name: str) -> bool:
    """Return whether the name is that of an OpenAI model. An Azure deployment can have any name."""
    return name.startswith(("gpt-", "o1", "o3", "o4"))


def needs_responses_api(name: str) -> bool:
    """Return whether this OpenAI model refuses tools over chat completions while it reasons."""
    return name.startswith(("gpt-5.4", "gpt-5.5", "gpt-5.6", "gpt-6"))


def must_be_off_with_tools(kind: ProviderKind, name: str) -> bool:
    """Return whether the model can use tools here only if it does not reason.

    A model that always reasons cannot use them at all, so there is nothing to switch off.
    """
    return (
        kind == ProviderKind.OPENAI_CHAT
        and needs_responses_api(name)
        and not openai_model_profile(name).get("thinking_always_enabled")
    )


def is_bound_to_prompt(name: str) -> bool:
    """Return whether the model refuses its own thinking once anything before it has changed."""
    # A gateway writes "claude-haiku-5-5" as "anthropic/claude-haiku-5.5".
    own_name = name.rpartition("/")[2].replace(".", "-")
    if not own_name.startswith("claude-"):
        return False
    profile = anthropic_model_profile(own_name) or {}
    return bool(profile.get("anthropic_binds_thinking_blocks"))


def accepted_efforts(kind: ProviderKind, name: str) -> Collection[str] | None:
    """Return the values of `reasoning_effort` that the model takes, or None if any may be sent."""
    if kind == ProviderKind.XAI:
        profile: Any = grok_model_profile(name)
        return profile["grok_reasoning_efforts"]
    if kind not in _EFFORTS_BY_NAME:
        return None
    for start, efforts in _EFFORTS_BY_NAME[kind].items():
        if name.startswith(start):
            return efforts
    return ()


def settings_for(kind: ProviderKind, name: str, effort: str) -> dict[str, Any]:
    """Return the model settings that ask for this `ChatModel.Thinking` effort."""
    is_off = effort == ChatModel.Thinking.OFF
    if kind == ProviderKind.BUILTIN:
        return {}
    if _library_translates(kind, name):
        return {"thinking": False if is_off else effort}
    if kind == ProviderKind.DEEPSEEK:
        if is_off:
            return {"extra_body": {"thinking": {"type": "disabled"}}}
        return {
            "extra_body": {"thinking": {"type": "enabled"}},
            "openai_reasoning_effort": _nearest(effort, ("low", "medium", "high")),
        }
    wanted = "none" if is_off else effort
    accepted = accepted_efforts(kind, name)
    chosen = wanted if accepted is None else _nearest(wanted, accepted)
    return {"openai_reasoning_effort": chosen} if chosen else {}


def _library_translates(kind: ProviderKind, name: str) -> bool:
    """Return whether pydantic-ai knows the model. It drops `thinking` for one that it does not."""
    if kind == ProviderKind.AZURE:
        return is_openai_model(name)
    return kind in (
        ProviderKind.GOOGLE,
        ProviderKind.ANTHROPIC,
        ProviderKind.OPENAI,
        ProviderKind.OPENAI_CHAT,
        ProviderKind.OPENROUTER,
    )


def _nearest(wanted: str, accepted: Collection[str]) -> str | None:
    """Return the lowest accepted effort that is at least the wanted one, if there is any."""
    enough = _EFFORTS[_EFFORTS.index(wanted) :]
    return next((effort for effort in enough if effort in accepted), None)
