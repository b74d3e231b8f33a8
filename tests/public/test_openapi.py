"""A client that was generated from a released OpenAPI document keeps working."""

import json

import httpx2
import pytest

from tests.support.snapshots import as_line, assert_only_additions, facts_in, released

pytestmark = [pytest.mark.any_database, pytest.mark.quick]

# On something that was released, a new one of these refuses a request that used to be taken.
RESTRICTIONS = {
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "pattern", "enum"),
    *("minLength", "maxLength", "minItems", "maxItems", "additionalProperties", "required"),
}


def new_restrictions(document, old_lines):
    old_paths = {tuple(line.partition(" = ")[0].split()) for line in old_lines}
    old_things = {path[:length] for path in old_paths for length in range(len(path) + 1)}
    requests = json.dumps(
        [route.get("requestBody") for one in document["paths"].values() for route in one.values()]
    )
    for path, value in facts_in(document):
        if path[-1] not in RESTRICTIONS or as_line(path, value) in old_lines:
            continue
        if path[-1] == "required" and path[0] == "components":
            # A response may gain a field that is always there. A request may not.
            is_restriction = path[:-1] in old_things and f'/{path[2]}"' in requests
        elif path[-1] == "required":
            is_restriction = value and path[:3] in old_things
        else:
            is_restriction = path[:-1] in old_things and path not in old_things
        if is_restriction:
            yield as_line(path, value)


@pytest.fixture
def document(server):
    return httpx2.get(f"{server.url}/api/openapi.json").json()


def test_the_openapi_document_only_gains(document):
    assert list(new_restrictions(document, released("openapi"))) == []
    # A route that has no parameters may gain optional ones.
    facts = (fact for fact in facts_in(document) if (fact[0][-1], fact[1]) != ("parameters", []))
    assert_only_additions("openapi", (as_line(*fact) for fact in facts))


def test_a_new_requirement_on_a_request_does_not_pass_for_an_addition(document):
    message = document["components"]["schemas"]["MessageIn"]
    message["required"].append("mood")
    message["properties"]["content"]["maxLength"] = 10
    message["properties"]["mood"] = {"type": "string", "maxLength": 10}
    document["paths"]["/api/notes"]["get"]["parameters"] = [{"name": "page", "required": True}]
    assert sorted(new_restrictions(document, released("openapi"))) == [
        "components schemas MessageIn properties content maxLength = 10",
        'components schemas MessageIn required = "mood"',
        "paths /api/notes get parameters page required = true",
    ]
