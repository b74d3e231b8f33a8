from conversations.models.conversation import UNFINISHED, Conversation, Message, Status, Turn
from conversations.models.expense import Expense, ToolUse
from conversations.models.file import Attachment, File
from conversations.models.job import Job
from conversations.models.preferences import Preferences
from conversations.models.provider import ChatModel, Provider, ProviderKind
from conversations.models.search import Embedding, Passage, Shelf
from conversations.models.summary import Summary, Wording
from conversations.models.token import ApiToken
from conversations.models.tool_server import ServerTool, ToolServer

__all__ = [
    "UNFINISHED",
    "ApiToken",
    "Attachment",
    "ChatModel",
    "Conversation",
    "Embedding",
    "Expense",
    "File",
    "Job",
    "Message",
    "Passage",
    "Preferences",
    "Provider",
    "ProviderKind",
    "ServerTool",
    "Shelf",
    "Status",
    "Summary",
    "ToolServer",
    "ToolUse",
    "Turn",
    "Wording",
]
