"""Chat completions for local servers, whose chat templates may insist that roles alternate."""

from dataclasses import replace

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    UserContent,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModel


class AlternatingChatModel(OpenAIChatModel):
    """The library sends each of its own notes, such as a retry, as another user message."""

    def prepare_messages(
        self,
        messages: list[ModelMessage],
        model_request_parameters: ModelRequestParameters | None = None,
    ) -> list[ModelMessage]:
        joined: list[ModelMessage] = []
        for message in super().prepare_messages(messages, model_request_parameters):
            if isinstance(message, ModelRequest):
                parts = list(message.parts)
                if joined and isinstance(earlier := joined[-1], ModelRequest):
                    parts = [*earlier.parts, *parts]
                    joined.pop()
                joined.append(replace(message, parts=_join_prompts(parts)))
            elif message.text or message.tool_calls:
                joined.append(message)
        return joined


def _join_prompts(parts: list[ModelRequestPart]) -> list[ModelRequestPart]:
    prompts = [part for part in parts if isinstance(part, UserPromptPart)]
    if len(prompts) < 2:
        return parts
    items: list[UserContent] = []
    for prompt in prompts:
        items += [prompt.content] if isinstance(prompt.content, str) else prompt.content
    texts = [item for item in items if isinstance(item, str)]
    joined = UserPromptPart("\n\n".join(texts) if len(texts) == len(items) else items)
    return [*(part for part in parts if not isinstance(part, UserPromptPart)), joined]
