"""The routes for learning notes from conversations."""

from decimal import Decimal
from typing import Any
from uuid import UUID

from ninja import Field, Router, Schema

from conversations.api.base import Request
from conversations.learning import queue
from conversations.runtime.threads import in_thread
from conversations.services import learning as learning_service
from conversations.services.learning import LearningReport
from memory.learned import Outcome

router = Router(tags=["Memory"])


class Learned(Schema):
    messages_read: int
    added: int
    replaced: int = Field(description="Facts that superseded or ended a note.")
    repeated: int
    outdated: int = Field(description="Facts that went into a note's history.")
    waiting: int = Field(description="Facts that wait for Keep.")
    rejected: int = Field(description="Facts that you had deleted or discarded before.")
    unsupported: int = Field(description="Facts that your words did not bear out.")


class HistoryForecast(Schema):
    conversations: int
    messages: int
    requests: int
    input_tokens: int
    output_tokens: int
    cost: Decimal | None = Field(description="In US dollars. Null if a price is not known.")
    models: list[str]
    skipped: dict[str, int] = Field(description="Conversations that cannot be read, by reason.")


@router.post("/conversations/{uuid:id}/learn", response=Learned)
async def learn(request: Request, id: UUID) -> Any:
    """Learn from the conversation now, and answer when that is done. `learn` must be on."""
    tally = await learning_service.learn_now(request.auth, id)
    counts = {outcome.value: tally.outcomes[outcome] for outcome in Outcome}
    return {"messages_read": tally.turns_read, "unsupported": tally.unsupported, **counts}


@router.get("/learning", response=LearningReport)
async def get_learning(request: Request) -> Any:
    """Say when learning last ran, what is left of your history, and where it failed."""
    return await in_thread(learning_service.report_for, request.auth)


@router.post("/learning/retry", response=LearningReport)
async def retry_learning(request: Request) -> Any:
    """Try again, in the background, wherever learning failed."""
    await in_thread(queue.retry_failed, request.auth)
    return await in_thread(learning_service.report_for, request.auth)


@router.get("/learning/history", response=HistoryForecast)
async def forecast_history(request: Request) -> Any:
    """Estimate what learning from your old and imported conversations would take."""
    forecast, skipped = await learning_service.forecast_history(request.auth)
    return HistoryForecast(
        conversations=forecast.conversations,
        messages=forecast.turns,
        requests=forecast.requests,
        input_tokens=forecast.usage.input_tokens,
        output_tokens=forecast.usage.output_tokens,
        cost=None if forecast.lacks_a_price else forecast.usage.cost,
        models=sorted(forecast.models),
        skipped=skipped,
    )


@router.post("/learning/history", response=LearningReport)
async def learn_from_history(request: Request, estimated: int | None = None) -> Any:
    """Start learning from your old and imported conversations, in the background.

    With `estimated`, the status is 409 if there are more conversations than that, skipped or not.
    """
    await learning_service.learn_from_history(request.auth, estimated)
    return await in_thread(learning_service.report_for, request.auth)


@router.delete("/learning/history", response=LearningReport)
async def stop_learning_from_history(request: Request) -> Any:
    """Stop reading them. What has been learned stays."""
    await in_thread(queue.remove_history, request.auth)
    return await in_thread(learning_service.report_for, request.auth)
