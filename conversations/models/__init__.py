from conversations.models.conversation import Conversation, Expense, Message, Status, Turn
from conversations.models.job import Job
from conversations.models.provider import ChatModel, Provider, ProviderKind
from conversations.models.search import Embedding, Passage, Shelf
from conversations.models.summary import Summary, Wording
from conversations.models.token import ApiToken

__all__ = [
    "ApiToken",
    "ChatModel",
    "Conversation",
    "Embedding",
    "Expense",
    "Job",
    "Message",
    "Passage",
    "Provider",
    "ProviderKind",
    "Shelf",
    "Status",
    "Summary",
    "Turn",
    "Wording",
]
