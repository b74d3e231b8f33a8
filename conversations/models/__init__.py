from conversations.models.conversation import Conversation, Expense, Message, Status, Turn
from conversations.models.provider import ChatModel, Provider, ProviderKind
from conversations.models.token import ApiToken

__all__ = [
    "ApiToken",
    "ChatModel",
    "Conversation",
    "Expense",
    "Message",
    "Provider",
    "ProviderKind",
    "Status",
    "Turn",
]
