"""Rewrites the schema of an MCP tool's parameters into a form that every provider accepts.

One schema that a provider refuses fails the whole request. The server still checks each call
against its own schema, so a rule that cannot be sent as a rule is sent as words.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

from conversations import prompts

Schema = dict[str, Any]

# Anthropic or OpenAI refuses these at the top of a schema.
_REFUSED_AT_TOP = ("oneOf", "anyOf", "allOf", "not", "enum", "const", "if", "then", "else")
# The keywords that hold a schema or a list of schemas, and those that hold schemas by name.
_HOLD_SCHEMAS = ("items", "prefixItems", "additionalProperties", "oneOf", "anyOf", "allOf")
_HOLD_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_LONGEST_PARAMETER_NAME = 64


@dataclass(frozen=True)
class Parameters:
    """A tool's parameters as the model is told of them."""

    schema: Schema
    # The rules that had to leave the schema, as text for the tool's description, or "".
    rules: str
    # The server's own name for each parameter, by the name that the model uses.
    server_names: dict[str, str]


def for_model(original: Schema) -> Parameters:
    schema = _resolved(original, original)
    rules = {keyword: schema[keyword] for keyword in _REFUSED_AT_TOP if keyword in schema}
    properties, required = _flattened(schema, original)
    names = _accepted_names(list(properties))
    flat = {keyword: value for keyword, value in schema.items() if keyword not in rules}
    flat["type"] = "object"
    flat["properties"] = {
        names[name]: _with_defaults_stated(parameter) for name, parameter in properties.items()
    }
    flat.pop("required", None)
    if required:
        flat["required"] = [names.get(name, name) for name in required]
    for keyword in ("$defs", "definitions"):
        if keyword in flat:
            flat |= _with_defaults_stated({keyword: flat[keyword]})
    text = prompts.TOOL_RULES.format(rules=json.dumps(rules, ensure_ascii=False)) if rules else ""
    return Parameters(flat, text, {accepted: name for name, accepted in names.items()})


def _resolved(schema: Schema, root: Schema) -> Schema:
    """Return the schema with its own `$ref` replaced by the definition that it names."""
    match str(schema.get("$ref")).split("/"):
        case ["#", group, name] if isinstance((root.get(group) or {}).get(name), dict):
            rest = {keyword: value for keyword, value in schema.items() if keyword != "$ref"}
            return root[group][name] | rest
    return schema


def _flattened(schema: Schema, root: Schema, depth: int = 0) -> tuple[Schema, list[str]]:
    """Return the properties of the schema and of its branches, and those that all calls need."""
    properties = dict(schema.get("properties") or {})
    # In old drafts of JSON Schema, `required` is a boolean that says nothing of the properties.
    required = list(schema["required"]) if isinstance(schema.get("required"), list) else []
    # A definition may have itself among its branches.
    if depth > 4:
        return properties, required
    forms: dict[str, list[Any]] = {}
    for keyword in ("allOf", "oneOf", "anyOf"):
        branches = [
            _flattened(_resolved(branch, root), root, depth + 1)
            for branch in schema.get(keyword) or ()
            if isinstance(branch, dict)
        ]
        for branch_properties, branch_required in branches:
            for name, form in branch_properties.items():
                if form not in forms.setdefault(name, []):
                    forms[name].append(form)
            for name in branch_required:
                if keyword == "allOf" or all(name in needed for _properties, needed in branches):
                    required.append(name)
    for name, alternatives in forms.items():
        merged = alternatives[0] if len(alternatives) == 1 else {"anyOf": alternatives}
        properties.setdefault(name, merged)
    return properties, list(dict.fromkeys(required))


def _accepted_names(names: list[str]) -> dict[str, str]:
    """Map each parameter's name to one that Anthropic accepts, which `$top` or `ids[]` is not."""
    accepted: dict[str, str] = {}
    for name in names:
        candidate = re.sub(r"[^A-Za-z0-9_.-]", "_", name)[:_LONGEST_PARAMETER_NAME] or "_"
        stem, number = candidate[: _LONGEST_PARAMETER_NAME - 6], 1
        while candidate != name and (candidate in names or candidate in accepted.values()):
            number += 1
            candidate = f"{stem}_{number}"
        accepted[name] = candidate
    return accepted


def _with_defaults_stated(schema: Any) -> Any:
    """Spell out that a bare object takes any keys, and a bare array any items.

    JSON Schema means that anyway. Providers take such an object to be empty, and OpenAI refuses
    such an array.
    """
    if isinstance(schema, list):
        return [_with_defaults_stated(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    stated = dict(schema)
    for keyword in _HOLD_SCHEMAS:
        if keyword in schema:
            stated[keyword] = _with_defaults_stated(schema[keyword])
    for keyword in _HOLD_NAMED_SCHEMAS:
        if isinstance(named := schema.get(keyword), dict):
            stated[keyword] = {name: _with_defaults_stated(one) for name, one in named.items()}
    types = schema["type"] if isinstance(schema.get("type"), list) else [schema.get("type")]
    if "object" in types and not schema.get("properties"):
        stated.setdefault("additionalProperties", True)
    if "array" in types:
        stated.setdefault("items", {})
    return stated
