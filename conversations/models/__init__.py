"""The app's tables and their QuerySets. Import the models from this package.

`conversation`, `turn` and `message` are the core, and `project` groups them. `conversation`
explains who may see what.
`summary`, `file`, `search`, `share` and `expense` hold what is attached to or derived from them.
`provider`, `tool_server`, `search_by_meaning` and `web_access` are an administrator's set-up,
`preferences`, `recall`, `saved_prompt` and `token` are a user's, and `job` and `learning` are the
background queues. `invitation` lets people in, and `admin_access` logs what administrators read.
`bulk`, `encryption` and `owned` define no tables.
"""

from conversations.models.admin_access import AdminAccess
from conversations.models.conversation import Conversation
from conversations.models.expense import Expense, ToolUse
from conversations.models.file import Attachment, File
from conversations.models.invitation import Invitation
from conversations.models.job import Job
from conversations.models.learning import LearningStatus, LearningTask
from conversations.models.message import Message
from conversations.models.preferences import Preferences
from conversations.models.project import Project
from conversations.models.provider import ChatModel, ModelRecord, Provider, ProviderKind
from conversations.models.recall import RecallBlock
from conversations.models.saved_prompt import SavedPrompt
from conversations.models.search import Embedding, Passage, Shelf, VocabularyWord
from conversations.models.search_by_meaning import SearchByMeaning
from conversations.models.share import Share
from conversations.models.summary import Summary, SummaryStep, Weakness, Wording
from conversations.models.token import ApiToken
from conversations.models.tool_server import ServerTool, ToolServer
from conversations.models.turn import UNFINISHED, Status, Turn
from conversations.models.web_access import WebAccess

__all__ = [
    "UNFINISHED",
    "AdminAccess",
    "ApiToken",
    "Attachment",
    "ChatModel",
    "Conversation",
    "Embedding",
    "Expense",
    "File",
    "Invitation",
    "Job",
    "LearningStatus",
    "LearningTask",
    "Message",
    "ModelRecord",
    "Passage",
    "Preferences",
    "Project",
    "Provider",
    "ProviderKind",
    "RecallBlock",
    "SavedPrompt",
    "SearchByMeaning",
    "ServerTool",
    "Share",
    "Shelf",
    "Status",
    "Summary",
    "SummaryStep",
    "ToolServer",
    "ToolUse",
    "Turn",
    "VocabularyWord",
    "Weakness",
    "WebAccess",
    "Wording",
]
