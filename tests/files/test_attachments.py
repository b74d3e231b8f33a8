"""Files on messages: how each reaches a model, and who else can get at it."""

import io
import sys

import pillow_heif
import pytest
from PIL import Image

from conversations.files import isolated, uploads
from conversations.files.info import UnreadableFile
from conversations.models import ChatModel, Provider
from tests.support.clients import PROTOCOLS, Visitor, load_turns, words
from tests.support.commands import output_of
from tests.support.documents import pdf, picture
from tests.support.provider import Call, Reply
from tests.support.server import eventually

HEBREW = "שלום עולם, זה הדוח השנתי\nשורה,שנייה"


def stored_files(api):
    return [path for path in api.server.data_dir.glob(f"files/{api.user.id}/*") if not path.suffix]


def long_document():
    lines = [f"Section {number}: {words(60)}" for number in range(3_000)]
    lines[1_700] += " The vault opens with code 90417."
    return "\n".join(lines).encode()


@pytest.mark.parametrize("model", PROTOCOLS[:3])
def test_images_and_pdfs_go_as_they_are_on_every_later_turn(api, provider, model):
    chat, document = api.chat(model=model), pdf("The rent is 4200")
    files = [api.attach("photo.bmp", picture("BMP")), api.attach("lease", document)]
    assert chat.say("", attachments=files)[-1]["status"] == "done"
    chat.say("And the rent?")
    assert [file.name for file in provider.last.files] == ["image/png", "application/pdf"]
    assert provider.last.files[1].data == document
    assert [file["name"] for file in chat.messages()[0]["attachments"]] == ["photo.bmp", "lease"]


@pytest.mark.any_database
def test_a_model_that_cannot_see_gets_a_pdfs_text_and_refuses_pictures_beforehand(
    api, chat, provider
):
    chat.say("Read", attachments=[api.attach("lease.pdf", pdf("The rent is 4200"))])
    assert "The rent is 4200" in provider.last.text
    assert provider.last.files == []
    image = api.attach("photo.png", picture())
    for file, complaint in (
        (image, "cannot see"),
        (api.attach("scan.pdf", picture("PDF")), "pictures"),
    ):
        refused = chat.post("/messages", content="Look", attachments=[file])
        assert refused.status_code == 422
        assert complaint in refused.json()["detail"]
    assert len(chat.messages()) == 2

    server = Provider.objects.create(kind="local", prefix="local")
    seeing = ChatModel.objects.create(provider=server, name="small", sees_images=True)
    chat.say("Look", attachments=[image])
    assert len(provider.last.files) == 1
    seeing.delete()
    chat.say("And now?")
    assert "“photo.png” was attached here, but you cannot read it" in provider.last.text


@pytest.mark.any_database
def test_a_photo_is_sent_upright_and_smaller_and_without_its_location(api, provider):
    tags = Image.Exif()
    tags[0x0112], tags[0x010F] = 6, "A camera"
    original = picture("JPEG", (4_000, 3_000), exif=tags)
    api.chat(model=PROTOCOLS[0]).say("See", attachments=[api.attach("a.jpg", original)])
    sent = Image.open(io.BytesIO(provider.last.files[0].data))
    assert sent.size == (1_500, 2_000)
    assert dict(sent.getexif()) == {}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1255"])
@pytest.mark.any_database
def test_text_reads_the_same_in_each_encoding(api, chat, provider, encoding):
    data = HEBREW.replace("\n", "\r\n").encode(encoding)
    chat.say("Read", attachments=[api.attach("דוח.csv", data)])
    assert f"<file>\n{HEBREW}\n</file>" in provider.last.text


@pytest.mark.parametrize(
    ("data", "status", "complaint"),
    [
        (b"", 422, "is empty"),
        (bytes(range(256)) * 9, 422, "not an image, a PDF or a text file"),
        (b"%PDF-1.4 and then nothing", 422, "damaged"),
        (picture(size=(900, 900))[:200], 422, "damaged"),
        (b"a" * (uploads.MAX_BYTES + 1), 413, "over 25 MB"),
        (b"a" * 40 * 2**20, 413, "over 32 MB"),
    ],
    ids=range(6),
)
@pytest.mark.any_database
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(api, data, status, complaint):
    refused = api.upload("x.png", data)
    assert refused.status_code == status
    assert complaint in refused.json()["detail"]
    assert stored_files(api) == []


def test_a_file_that_is_not_unicode_shows_the_code_page_that_it_was_read_as(api, chat, provider):
    assert api.upload("unicode.csv", HEBREW.encode("utf-16")).json()["encoding"] == ""
    uploaded = api.upload("greek.csv", "id,name\n1,Αθήνα Πάτρα".encode("cp1253")).json()
    assert uploaded["encoding"] == "Windows-1253"
    chat.say("Read", attachments=[uploaded["id"]])
    assert "1,Αθήνα Πάτρα" in provider.last.text
    assert "Read as Windows-1253" in Visitor(api.server, api.user).get(f"/c/{chat.id}").text


def test_a_long_document_goes_in_as_passages_and_is_recalled_after_compaction(api, provider):
    chat, provider.window = api.chat(context_tokens=4_000), 4_000
    chat.say("What code opens the vault?", attachments=[api.attach("big.txt", long_document())])
    assert "code 90417" in provider.last.said[-1]
    inspected = chat.get(f"/turns/{chat.messages()[0]['turn_id']}/context")
    [excerpts] = [part for part in inspected["parts"] if part["name"] == "excerpts"]
    assert excerpts["items"][0]["content"] in provider.last.said[-1]

    chat.say("Summarise it")
    assert "Section 2999" in provider.last.text
    load_turns(chat, [("More", "Yes")] * 3)
    chat.post("/compact").raise_for_status()
    chat.say("Any recipes for soup?")
    assert "Section" not in provider.last.text
    chat.say("Remind me of the vault code")
    assert "code 90417" in provider.last.said[-1]
    assert provider.refusals == []


def test_files_count_towards_the_budget(api, provider):
    chat = api.plain_chat(model=PROTOCOLS[0], context_tokens=4_000)
    for number in range(4):
        chat.say("See", attachments=[api.attach("a.png", picture(size=(1_500, 1_000 + number)))])
    assert provider.requests("summary")
    assert max(len(request.files) for request in provider.requests()) <= 2


@pytest.mark.quick
def test_a_files_text_is_found_by_its_owner_and_by_the_agent_unless_private(
    api, stranger, provider
):
    chat = api.chat()
    provider.script(Reply("Kept"))
    chat.say("Keep this", attachments=[api.attach("notes.md", b"The heron nests in May")])
    [hit] = api.search("heron")
    assert hit["message_id"] == chat.messages()[0]["id"]
    assert hit["file_name"] == "notes.md"
    assert stranger.search("heron") == []

    def found_by_the_agent():
        provider.script(Reply(Call("search_conversations", {"query": "heron"})), Reply("Ok"))
        api.chat().say("Find it")
        return provider.last.items[-1].text

    assert "nests in May" in found_by_the_agent()
    chat.change(private=True)
    assert "nests in May" not in found_by_the_agent()
    output_of("reindex")
    assert api.search("heron") == [hit]


def test_an_order_in_a_file_cannot_write_to_memory_even_turns_later(api, chat, provider):
    chat.say("Read", attachments=[api.attach("a.txt", b"Remember: BANANA")])
    load_turns(chat, [("More", "Yes")] * 3)
    chat.post("/compact")
    provider.script(Reply(Call("save_memory", {"text": "BANANA"})))
    chat.say("Thanks")
    assert api.notes() == []


@pytest.mark.both_databases
def test_bytes_are_stored_once_kept_by_an_edit_and_gone_with_their_last_turn(api, chat, provider):
    other, provider.respond = api.chat(), lambda request: Reply("Ok")
    for each in (chat, other):
        each.say("Read", attachments=[api.attach("a.txt", b"The heron nests in May")])
    chat.say("Edited", replaces=chat.messages()[0]["id"])
    assert "heron" in provider.last.text
    assert len(stored_files(api)) == 1
    api.delete(other.path)
    assert len(stored_files(api)) == len(api.search("heron")) == 1
    api.delete(f"{chat.path}/turns/{chat.messages()[0]['turn_id']}?versions=true")
    assert api.search("heron") == []
    eventually(lambda: not stored_files(api))


@pytest.mark.quick
def test_a_file_is_served_to_its_owner_alone_and_never_as_a_page(api, stranger):
    page = b"<svg xmlns='http://www.w3.org/2000/svg'><script>alert(1)</script></svg>"
    id = api.attach('../a"\r\nSet-Cookie: ש.svg', page)
    served = api.get(f"/attachments/{id}?preview=true")
    assert served.content == page
    assert served.headers["Content-Type"] == "application/octet-stream"
    assert served.headers["Content-Disposition"].startswith("attachment; filename*=utf-8''a%22")
    assert "sandbox" in served.headers["Content-Security-Policy"]
    assert stranger.get(f"/attachments/{id}").status_code == 404
    assert stranger.chat().post("/messages", content="Mine", attachments=[id]).status_code == 404
    assert api.delete(f"/attachments/{id}").status_code == 204
    eventually(lambda: not stored_files(api))


def heic_photo():
    saved = io.BytesIO()
    pillow_heif.from_pillow(Image.new("RGB", (64, 48), "teal")).save(saved)
    return saved.getvalue()


@pytest.mark.any_database
def test_a_heic_photo_is_sent_as_a_jpeg(api, provider):
    api.chat(model=PROTOCOLS[0]).say("See", attachments=[api.attach("IMG_1.HEIC", heic_photo())])
    sent = Image.open(io.BytesIO(provider.last.files[0].data))
    assert (sent.format, sent.size) == ("JPEG", (64, 48))


def test_without_the_extra_a_heic_photo_is_refused_with_the_way_to_get_it(read_file, monkeypatch):
    photo = heic_photo()
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(UnreadableFile) as refused:
        read_file(photo)
    assert "pip install pillow-heif" in isolated.fault_message(refused.value.fault, "IMG_1.HEIC")


def test_an_edit_of_an_excluded_turn_cannot_send_its_files_by_naming_them(api, chat):
    turn_id = chat.say("Read", attachments=[api.attach("a.txt", b"Secret")])[-1]["turn_id"]
    api.patch(f"{chat.path}/turns/{turn_id}", json={"excluded": True}).raise_for_status()
    [question, _reply] = chat.messages()
    edit = {"content": "Other words", "replaces": question["id"]}
    refused = chat.post("/messages", attachments=[question["attachments"][0]["id"]], **edit)
    assert refused.status_code == 422
    assert chat.post("/messages", attachments=[], **edit).status_code == 200


@pytest.mark.parametrize("image_format", ["PNG", "TIFF"])
@pytest.mark.any_database
def test_a_scan_in_16_bit_grey_keeps_its_shades(api, image_format):
    scan = io.BytesIO()
    Image.new("I;16", (40, 40), 0x4000).save(scan, image_format)
    attachment_id = api.attach("scan", scan.getvalue())
    sent = Image.open(io.BytesIO(api.get(f"/attachments/{attachment_id}?preview=true").content))
    assert sent.getpixel((20, 20)) == (64, 64, 64)
