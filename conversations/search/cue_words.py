"""Words that tell what kind of message this is, as opposed to what it is about."""

from memory.text import words


def _folded(text: str) -> frozenset[str]:
    return frozenset(words.fold(text).split())


def _phrases(text: str) -> list[list[str]]:
    """Return the folded words of each phrase. The phrases have commas between them."""
    return [phrase.split() for phrase in words.fold(text).split(",")]


# Words that ask for something to be told.
ASKING = _folded("""
    what which remind summarise summarize recap list
    מה ומה איזה אילו תזכיר תזכירי הזכר סכם סכמי תסכם תסכמי
""")
# Words for the conversation itself, as in "what did we talk about?"
TALKING = _folded("""
    talk talked talking discuss discussed discussing chat chatted chatting speak spoke
    דיברנו דברנו דנו שוחחנו
""")
DECIDING = _folded("""
    decide decided decision decisions agree agreed settle settled conclude concluded
    החלטנו החלטתי הוחלט החלטה ההחלטה החלטות ההחלטות סיכמנו סוכם הסכמנו סגרנו קבענו
""")
# Words that come with those above, and name no subject either.
FILLER = _folded("""
    say said tell told ask asked mention mentioned work worked working happen happened cover covered
    make made conversation conversations chats topics things last time previous earlier recently
    lately before finally end far together
    אמרתי אמרת אמרנו שאלתי סיפרתי כתבתי עשיתי עשינו עבדתי עבדנו קרה קיבלנו אותך איתך נושאים דברים
    שיחה השיחה בשיחה השיחות בפעם הקודמת האחרונה שעברה קודם לאחרונה בסוף בעצם עכשיו
""")
# Words that put a question in the past.
PAST = _folded("""
    did was were talked discussed chatted spoke decided agreed settled concluded said told asked
    mentioned worked happened covered made summarise summarize recap
    דיברנו דברנו דנו שוחחנו החלטנו החלטתי הוחלט סיכמנו סוכם הסכמנו סגרנו קבענו קיבלנו אמרתי אמרת
    אמרנו שאלתי סיפרתי כתבתי עשיתי עשינו עבדתי עבדנו קרה היה הייתה היתה היו סכם סכמי תסכם תסכמי
""")
# Words that make a message about the user's own affairs.
OWN = _folded("my our mine ours we שלי שלנו אנחנו")
# Greetings, thanks and assent. A message that holds nothing else recalls nothing.
SMALL_TALK = _folded("""
    hi hello hey good morning afternoon evening night day bye goodbye thanks thank lot ok okay yes
    yeah sure great nice cool fine perfect sorry continue go going ahead whats well today
    helped helpful works worked עזר עזרת עובד
    שלום היי הי אהלן בוקר צהריים ערב לילה יום שבוע שבת טוב טובים תודה רבה ביי להתראות אוקיי בסדר
    סבבה יופי מעולה מצוין נהדר סליחה המשך תמשיך תמשיכי נשמע שלומך קורה העניינים היום
""")

# The first words of a task that needs nothing but itself.
TASK_OPENINGS = _phrases("""
    write, draft, create, generate, make, give, tell, explain, describe, translate, rewrite, fix,
    improve, proofread, summarise, summarize, convert, calculate, implement, show, how do, how to,
    how can, how does, what is the difference,
    כתוב, כתבי, תכתוב, תכתבי, נסח, תנסח, צור, תן, תני, ספר, ספרי, הסבר, תסביר, תסבירי, תרגם, תרגמי,
    תתרגם, תקן, תקני, שפר, סכם, סכמי, תסכם, חשב, איך, מה ההבדל, מה זה
""")
# A passage matches one of the phrases below if it holds all of that phrase's words.
DECISION_MADE = _phrases("""
    decided, decision, agreed, settled, chose, chosen, conclusion, let's go, let's use, we'll go,
    we'll use, החלטנו, החלטתי, הוחלט, החלטה, סיכמנו, סוכם, סגרנו, קבענו, בחרנו, בחרתי, נלך, נשתמש
""")
REVISION_MADE = _phrases("""
    actually, instead, correction, changed, moved, switched, postponed, rescheduled, cancelled,
    canceled, anymore, no longer, scratch that, my mistake, updated,
    בעצם, במקום, תיקון, שיניתי, שינינו, השתנה, השתנתה, הוזז, הוזזה, הזזנו, נדחה, נדחתה, בוטל, בוטלה,
    עברנו, עברתי, החלפנו, החלפתי, טעיתי, עדכון, מעכשיו
""")
