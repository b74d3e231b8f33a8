"""A document goes whole if it fits, shares the room if not, and comes back when it is named."""

import re

import pytest

from conversations import prompts
from conversations.context import mentions
from conversations.models import Turn
from conversations.shortfall_text import describe
from conversations.shortfalls import Shortfall
from conversations.values import Attached, FileKind
from tests.support.clients import PROTOCOLS, load_turns, words
from tests.support.conversations import compact, patch
from tests.support.documents import picture
from tests.support.provider import Call, Reply

pytestmark = pytest.mark.any_database


@pytest.fixture(autouse=True)
def replies_quote_nothing(provider):
    provider.respond = lambda request: Reply("Ok")


def document(label, sections):
    return "\n".join(f"{label} {n}: {words(100)}" for n in range(sections)).encode()


def table(rows):
    return "\n".join(["id,amount", *(f"r{n},{n * 7}" for n in range(rows))]).encode()


def sections_sent(provider, label):
    return len(set(re.findall(rf"{label} (\d+):", provider.last.text)))


def shortfalls_of(events):
    stored = Turn.objects.get(id=events[-1]["turn_id"]).shortfalls
    return [Shortfall.from_json(shortfall) for shortfall in stored]


def compact_away(chat):
    load_turns(chat, [(f"More. {words(200)}", "Yes")] * 3)
    compact(chat)


@pytest.mark.quick
def test_a_document_that_takes_most_of_the_budget_goes_whole_and_stays_whole(api, chat, provider):
    events = chat.say("Summarise", attachments=[api.attach("spec.txt", document("Spec", 180))])
    assert sections_sent(provider, "Spec") == 180
    assert shortfalls_of(events) == []
    assert shortfalls_of(chat.say("Shorter, please")) == []
    assert sections_sent(provider, "Spec") == 180


def test_earlier_turns_are_compacted_to_make_room_for_a_document(api, provider):
    chat = api.chat(context_tokens=8_000)
    load_turns(chat, [(words(300), words(300))] * 5)
    events = chat.say("Summarise", attachments=[api.attach("spec.txt", document("Spec", 40))])
    assert provider.requests("summary")
    assert sections_sent(provider, "Spec") == 40
    assert shortfalls_of(events) == []


def test_long_files_share_the_room_fairly_and_use_it(api, provider):
    chat = api.chat(context_tokens=16_000)
    sizes = {"Alpha": 200, "Beta": 900, "Memo": 5}
    files = [api.attach(f"{label}.txt", document(label, size)) for label, size in sizes.items()]
    events = chat.say("Summarise them", attachments=files)
    assert sections_sent(provider, "Memo") == 5
    assert sections_sent(provider, "Alpha") == pytest.approx(sections_sent(provider, "Beta"), abs=4)
    assert "Beta 899:" in provider.last.text
    assert "too long to send whole" in provider.last.text
    assert [shortfall.name for shortfall in shortfalls_of(events)] == ["Alpha.txt", "Beta.txt"]
    inspected = chat.get(f"/turns/{events[-1]['turn_id']}/context")
    assert inspected["parts"][-1]["items"][0]["content"] == provider.last.said[-1]
    assert 0.85 < Turn.objects.get(id=events[-1]["turn_id"]).manifest["estimate"] / 16_000 <= 1


@pytest.mark.parametrize("is_compacted", [False, True])
def test_a_table_that_is_sent_in_part_says_how_many_rows_were_read(api, provider, is_compacted):
    chat = api.chat(context_tokens=6_000)
    events = chat.say("Add it up", attachments=[api.attach("sales.csv", table(2_000))])
    if is_compacted:
        compact_away(chat)
        events = chat.say("Total amount?")
    rows = len(set(re.findall(r"^r\d+,\d+$", provider.last.text, re.MULTILINE)))
    assert [describe(shortfall) for shortfall in shortfalls_of(events)] == [
        f"Read {rows:,} of the 2,000 rows of sales.csv."
    ]


@pytest.mark.parametrize("private", [False, True])
def test_a_compacted_file_comes_back_when_the_message_refers_to_it(api, provider, private):
    chat = api.chat(private=private)
    chat.say("Keep", attachments=[api.attach("licence.txt", b"Copying is allowed on Tuesdays.")])
    chat.say("Keep", attachments=[api.attach("offer.txt", b"Annual leave: 23.")])
    compact_away(chat)
    chat.say("Any recipes for soup?")
    assert "<file>" not in provider.last.text
    chat.say("Please summarise licence.txt")
    assert "allowed on Tuesdays" in provider.last.said[-1]
    assert "Annual leave" not in provider.last.said[-1]
    events = chat.say("Check the file I sent earlier: how many days do I get?")
    assert "Annual leave: 23" in provider.last.said[-1]
    inspected = chat.get(f"/turns/{events[-1]['turn_id']}/context")
    assert inspected["parts"][-1]["items"][0]["content"] in provider.last.said[-1]


def test_a_date_in_a_question_is_looked_for_in_a_long_file(api, provider):
    paragraphs = [f"Entry {number}. {words(150)}" for number in range(120)]
    paragraphs[67] = f"In 1948 the bridge was opened. {words(150)}"
    chat = api.chat(context_tokens=6_000)
    history = api.attach("history.txt", "\n\n".join(paragraphs).encode())
    chat.say("Read this", attachments=[history])
    chat.say("What happened in 1948?")
    assert "the bridge was opened" in provider.last.said[-1]


def test_a_compacted_picture_comes_back_when_the_message_refers_to_it(api, provider):
    chat = api.chat(model=PROTOCOLS[0])
    chat.say("See", attachments=[api.attach("a.png", picture())])
    compact_away(chat)
    chat.say("מה כתוב בתמונה?")
    assert len(provider.last.files) == 1


def test_a_pin_keeps_its_files(api, chat, provider):
    chat.say("The rules", attachments=[api.attach("rules.txt", b"Never deploy on Friday.")])
    patch(chat, f"/messages/{chat.messages()[0]['id']}", pinned=True)
    chat.say("Thanks")
    assert provider.last.text.count("Never deploy on Friday.") == 1
    compact_away(chat)
    events = chat.say("Any recipes for soup?")
    assert provider.last.text.count("Never deploy on Friday.") == 1
    inspected = chat.get(f"/turns/{events[-1]['turn_id']}/context")
    [pins] = [part for part in inspected["parts"] if part["name"] == "pins"]
    assert pins["items"][0]["content"] in provider.last.said


def test_a_page_of_a_compacted_file_is_a_shortfall_that_asking_again_cures(api, provider):
    chat = api.chat(context_tokens=6_000)
    chat.say("Keep", attachments=[api.attach("spec.txt", document("Spec", 100))])
    compact_away(chat)
    provider.script(Reply(Call("read_file", {"name": "spec.txt"})), Reply("It begins well."))
    events = chat.say("What was it about?")
    [shortfall] = shortfalls_of(events)
    assert shortfall.sent / shortfall.total == pytest.approx(
        sections_sent(provider, "Spec") / 100, abs=0.02
    )
    question = next(one for one in reversed(chat.messages()) if one["role"] == "user")
    events = chat.say(question["content"], replaces=question["id"], context_tokens=shortfall.budget)
    assert sections_sent(provider, "Spec") == 100
    assert shortfalls_of(events) == []


EARLIER = [
    Attached(1, "licence.txt", FileKind.TEXT),
    Attached(2, "חוזה שכירות.pdf", FileKind.PDF),
    Attached(3, "budget_2026.csv", FileKind.TEXT),
    Attached(4, "report.md", FileKind.TEXT),
    Attached(5, "IMG_7.png", FileKind.IMAGE),
]


@pytest.mark.parametrize(
    ("message", "meant"),
    [
        ("Please summarise LICENCE.txt.", [1]),
        ("מה כתוב ב-licence.txt?", [1]),
        ("תסכם את הקובץ licence", [1]),
        ("מה יש בחוזה שכירות?", [2]),
        ("Add up budget 2026", [3]),
        ("check the file I sent earlier", [4]),
        ("What did that last attachment say?", [4]),
        ("תבדוק בקובץ ששלחתי", [4]),
        ("ומהמסמך?", [4]),
        ("Summarise all the files", [1, 2, 3, 4]),
        ("Read the lease document", [4]),
        ("What does the licence file say?", [1]),
        ("Read the docs I sent", [1, 2, 3, 4]),
        ("What is in the screenshot?", [5]),
        ("I have to report a bug about my driving licence", []),
        ("How do I open a file in Python?", []),
        ("איך פותחים קובץ בפייתון?", []),
        ("See sublicence.txt", []),
    ],
)
def test_which_files_a_message_refers_to(message, meant):
    assert [file.id for file in mentions.referred_to(message, EARLIER, [])] == meant


@pytest.mark.parametrize(
    ("message", "meant"),
    [
        ("Summarise the file", []),
        ("Compare this with the previous one", [4]),
        ("תשווה ביניהם", [4]),
    ],
)
def test_a_new_file_is_the_file_unless_it_is_to_be_compared(message, meant):
    new = Attached(9, "new.txt", FileKind.TEXT)
    assert [file.id for file in mentions.referred_to(message, EARLIER[:4], [new])] == meant


@pytest.mark.parametrize(
    "message",
    [
        "Give me the big picture",
        "I get the picture",
        "What do the Django docs say?",
        "Read the docs",
        "Why is the Docker image so large?",
        "Is the file system full?",
        "The upload button is broken",
        "Open the file settings.py",
        "Where is the config file?",
        "מה התמונה הגדולה?",
        "תן לי את התמונה המלאה",
        "תכניס אותי לתמונה",
        "מה כתוב במסמכים של Django?",
        "מערכת הקבצים מלאה",
        "מה לשים בקובץ settings.py?",
    ],
)
def test_an_everyday_phrase_refers_to_no_file(message):
    assert mentions.referred_to(message, EARLIER, []) == []


def chat_with_compacted_spec(api, sections, **fields):
    chat = api.chat(**fields)
    chat.say("Keep", attachments=[api.attach("spec.txt", document("Spec", sections))])
    compact_away(chat)
    return chat


def test_a_file_that_came_back_stays_until_that_turn_is_compacted(api, provider):
    chat = chat_with_compacted_spec(api, 20, private=True)
    chat.say("Summarise spec.txt")
    for question in ("And section 9?", "Is spec.txt sure of that?", "Why?"):
        turn_id = chat.say(question)[-1]["turn_id"]
        assert provider.last.text.count("Spec 9:") == 1
    inspected = chat.get(f"/turns/{turn_id}/context")
    shown = [item["content"] for part in inspected["parts"] for item in part["items"]]
    assert [text for text in shown if "Spec 9:" in text] == [
        text for text in provider.last.said if "Spec 9:" in text
    ]
    compact(chat, through=turn_id)
    chat.say("Any recipes for soup?")
    assert "<file>" not in provider.last.text


def test_a_file_that_came_back_goes_when_its_own_turn_is_excluded(api, provider):
    chat = chat_with_compacted_spec(api, 20)
    chat.say("Summarise spec.txt")
    patch(chat, f"/turns/{chat.messages()[0]['turn_id']}", excluded=True).raise_for_status()
    chat.say("And section 9?")
    assert "Spec 9:" not in provider.last.text


@pytest.mark.parametrize("is_attached", [False, True])
def test_continue_has_the_files_of_the_reply_even_once_that_is_compacted(
    api, provider, is_attached
):
    chat = chat_with_compacted_spec(api, 20, private=True)
    provider.script(Reply("It begins", ending="length"))
    if is_attached:
        events = chat.say("Sum up", attachments=[api.attach("new.txt", document("Spec", 30))])
    else:
        events = chat.say("Summarise spec.txt")
    assert compact(chat, through=events[-1]["turn_id"])["turns_folded"]
    chat.run("/continue")
    assert sections_sent(provider, "Spec") == (30 if is_attached else 20)


def test_a_summary_of_part_of_a_file_stays_a_shortfall_that_a_budget_cures(api, provider):
    chat = chat_with_compacted_spec(api, 100, context_tokens=6_000)
    patch(chat, "", context_tokens=20_000).raise_for_status()
    events = chat.say("על מה זה היה?")
    [shortfall] = shortfalls_of(events)
    assert describe(shortfall) == "The summary of earlier turns covers only part of spec.txt."
    assert prompts.FILES_LEFT_OUT in provider.last.text
    assert prompts.FILES_LEFT_OUT in str(chat.get(f"/turns/{events[-1]['turn_id']}/context"))
    events = chat.say("And in all?", context_tokens=shortfall.budget)
    assert sections_sent(provider, "Spec") == 100
    assert shortfalls_of(events) == []


@pytest.mark.parametrize("budget", [32_000, 3_000])
def test_all_the_files_are_sent_or_else_counted_in_a_shortfall(api, provider, budget):
    chat = api.chat()
    for batch in range(2):
        files = [api.attach(f"{batch}{n}.txt", f"Memo {batch}{n}: hi".encode()) for n in range(13)]
        chat.say("Keep", attachments=files)
    compact_away(chat)
    events = chat.say("Summarise all the files", context_tokens=budget)
    if budget == 3_000:
        [shortfall] = shortfalls_of(events)
        assert describe(shortfall) == f"Read only the newest {shortfall.sent} of the 26 files."
        asked = chat.messages()[-2]
        events = chat.say(asked["content"], replaces=asked["id"], context_tokens=shortfall.budget)
    assert provider.last.text.count("<file>") == 26
    assert shortfalls_of(events) == []


def test_pages_that_were_read_still_count_after_a_wait_for_approval(own_api, provider, tmp_path):
    (tmp_path / "tools.py").write_text(
        "from pydantic_ai import Tool\n"
        "def send_mail():\n    'Send.'\n    return 'Sent'\n"
        "TOOLS = [Tool(send_mail, requires_approval=True)]"
    )
    api = own_api(CHATSITE_TOOL_FILES=str(tmp_path / "tools.py"))
    chat = api.chat(context_tokens=6_000)
    events = chat.say("Keep", attachments=[api.attach("spec.txt", document("Spec", 30))])
    compact(chat, through=events[-1]["turn_id"])
    provider.script(Reply(Call("read_file", {"name": "spec.txt"}), Call("send_mail")))
    assert chat.say("Mail it")[-1]["status"] == "waiting"
    [shortfall] = chat.run("/approvals", allow=True)[-1]["shortfalls"]
    percent = int(re.fullmatch(r"Read (\d+)% of spec.txt.", shortfall["text"])[1])
    assert percent == pytest.approx(sections_sent(provider, "Spec") / 30 * 100, abs=4)
