import pytest

from conversations.files import extract


@pytest.fixture
def read_file(tmp_path):
    """Reads bytes as an upload is read, and returns the text and the description."""

    def read(data):
        path = tmp_path / "file"
        path.write_bytes(data)
        described = extract.read(path)
        text = path.with_suffix(extract.TEXT_SUFFIX)
        return text.read_text("utf-8") if text.exists() else "", described

    return read
