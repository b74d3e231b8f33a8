"""An MCP tool means to the model what it means to its server."""

import json
import shlex

import pytest
from mcp.types import CallToolResult

from conversations.tools import mcp_schema
from conversations.tools.mcp_client import split_command
from conversations.tools.mcp_tools import _text_of
from tests.support.clients import PROTOCOLS
from tests.support.conversations import result_of

pytestmark = pytest.mark.any_database

TEXT = {"type": "string"}
BY_ID_OR_NAME = {
    "$defs": {
        "ById": {"properties": {"by": {"const": "id"}, "id": TEXT}, "required": ["by", "id"]}
    },
    "oneOf": [
        {"$ref": "#/$defs/ById"},
        {"properties": {"by": {"const": "name"}, "name": TEXT}, "required": ["by", "name"]},
    ],
}


@pytest.mark.parametrize(
    ("texts", "data", "expected"),
    [
        (["Found 1 order."], {"city": "חיפה"}, 'Found 1 order.\n{"city": "חיפה"}'),
        ([], {"id": 7}, '{"id": 7}'),
        ([], {"result": []}, '{"result": []}'),
        (['{ "id":7 }'], {"id": 7}, '{ "id":7 }'),
        (["5"], {"result": "5"}, "5"),
        (["5"], {"result": 5}, "5"),
        (["a", "b"], {"result": ["a", "b"]}, "a\nb"),
        (["Done."], {"result": 5}, 'Done.\n{"result": 5}'),
    ],
)
def test_structured_content_is_sent_unless_the_text_repeats_it(texts, data, expected):
    content = [{"type": "text", "text": text} for text in texts]
    assert _text_of(CallToolResult(content=content, structured_content=data)) == expected


def test_a_link_keeps_its_name_and_a_binary_resource_its_address():
    link = {"type": "resource_link", "uri": "file:///a", "name": "Plan", "description": "For May"}
    blob = {"type": "resource", "resource": {"uri": "file:///b", "blob": "AAAA"}}
    text = _text_of(CallToolResult(content=[link, blob]))
    assert text == "Plan: file:///a For May\n[file:///b left out]"


def test_alternatives_at_the_top_become_properties_and_a_rule_in_words():
    parameters = mcp_schema.for_model(BY_ID_OR_NAME)
    assert parameters.schema["properties"] == {
        "by": {"anyOf": [{"const": "id"}, {"const": "name"}]},
        "id": TEXT,
        "name": TEXT,
    }
    assert parameters.schema["required"] == ["by"]
    assert json.dumps(BY_ID_OR_NAME["oneOf"]) in parameters.rules


def test_all_that_the_parts_of_a_schema_require_is_required():
    parts = [{"properties": {name: TEXT}, "required": [name]} for name in "ab"]
    assert mcp_schema.for_model({"allOf": parts}).schema["required"] == ["a", "b"]


@pytest.mark.parametrize("required", [True, None])
def test_a_required_that_is_no_list_is_left_out(required):
    schema = mcp_schema.for_model({"required": required, "properties": None}).schema
    assert schema == {"type": "object", "properties": {}}


def test_a_renamed_parameter_does_not_take_anothers_name():
    parameters = mcp_schema.for_model({"properties": {"$top": TEXT, "_top": TEXT}})
    assert parameters.server_names == {"_top_2": "$top", "_top": "_top"}


@pytest.fixture
def awkward_tool(workshop):
    """Gives the server's `echo` a schema with everything that providers refuse or misread."""
    properties = {"filter": {"type": "object"}, "ids": {"type": "array"}, "$top": TEXT}
    schema = BY_ID_OR_NAME | {"type": "object", "properties": properties}
    tool = workshop.tools.get(name="echo")
    workshop.tools.filter(name="echo").update(schema=json.dumps(schema))
    yield
    tool.save()


@pytest.mark.parametrize("model", PROTOCOLS)
def test_every_provider_takes_an_awkward_schema(api, provider, awkward_tool, model):
    chat = api.chat(model=model, tool_servers=["shop"])
    result = result_of(chat, provider, "shop_echo", by="id", id="7", _top="3", filter={"a": 1})
    assert json.loads(result["content"]) == {"top": "3", "filter": {"a": 1}}
    sent = json.dumps(provider.last.body["tools"])
    assert '"additionalProperties": true' in sent
    assert "must also match" in sent


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (r"python C:\mcp\server.py", ["python", r"C:\mcp\server.py"]),
        (r'"C:\Program Files\x.exe" D:\ -v', [r"C:\Program Files\x.exe", "D:\\", "-v"]),
        (r"\\host\share\x.exe .\data", [r"\\host\share\x.exe", r".\data"]),
        (r"/opt/my\ server #1", ["/opt/my server", "#1"]),
        (shlex.join([r"C:\it's\x", "", 'a"b']), [r"C:\it's\x", "", 'a"b']),
    ],
)
def test_a_command_keeps_the_backslashes_of_its_paths(command, expected):
    assert split_command(command) == expected


def test_a_keyword_that_a_server_sends_as_null_counts_as_absent():
    schema = {"properties": {"id": TEXT}, "anyOf": None, "allOf": [{"$ref": "#/$defs/A"}]}
    assert mcp_schema.for_model(schema | {"$defs": None}).schema["properties"] == {"id": TEXT}
