"""The admin's forms for MCP servers: one to edit a server, and one to paste servers as JSON."""

import json
import re
import shlex
from typing import Any

from django import forms
from django.db import transaction
from django.utils.translation import gettext_lazy as _

from conversations.forms import SecretTextarea
from conversations.models import ToolServer
from conversations.models.encryption import encrypt
from conversations.tools.mcp_client import split_command
from memory.text.cleaning import one_line

# One line of secrets, written as `NAME=value` or `Name: value`.
_SECRET = re.compile(r"\s*([\w-]+)\s*[=:]\s*(.*?)\s*", re.ASCII)
_LEFT_TO_RIGHT = {"dir": "ltr", "class": "vLargeTextField", "spellcheck": "false"}


class ToolServerForm(forms.ModelForm[ToolServer]):
    """Edits one server. Its secrets are stored encrypted, and are never shown again."""

    secrets = forms.CharField(
        label=_("Secrets"),
        required=False,
        widget=SecretTextarea(attrs={"rows": 3, **_LEFT_TO_RIGHT}),
        help_text=_(
            "NAME=value on each line: the command's environment, or the requests' headers. "
            "Never shown again. Leave empty to keep those that are stored."
        ),
    )
    forget_secrets = forms.BooleanField(label=_("Remove the stored secrets"), required=False)

    class Meta:
        model = ToolServer
        fields = ["name", "command", "url", "timeout", "enabled", "groups"]
        widgets = {name: forms.TextInput(_LEFT_TO_RIGHT) for name in ("command", "url")} | {
            "groups": forms.CheckboxSelectMultiple()
        }

    def clean_command(self) -> str:
        try:
            split_command(self.cleaned_data["command"])
        except ValueError as error:
            raise forms.ValidationError(str(error)) from error
        return self.cleaned_data["command"]

    def clean_url(self) -> str:
        url = self.cleaned_data["url"]
        if url and not re.fullmatch(r"https?://\S+", url):
            raise forms.ValidationError(_("Give an address such as http://127.0.0.1:8001/mcp."))
        return url

    def clean_secrets(self) -> dict[str, str]:
        secrets = {}
        for line in self.cleaned_data["secrets"].splitlines():
            if not line.strip():
                continue
            match = _SECRET.fullmatch(line)
            if not match:
                raise forms.ValidationError(_("Write each as NAME=value."))
            name, value = match.groups()
            secrets[name] = value
        return secrets

    def clean(self) -> dict[str, Any]:
        super().clean()
        data = self.cleaned_data
        if self.errors:
            return data
        if bool(data["command"]) == bool(data["url"]):
            raise forms.ValidationError(_("Give either a command or an address."))
        if data["secrets"]:
            self.instance.sealed_secrets = encrypt(json.dumps(data["secrets"]))
        elif data["forget_secrets"]:
            self.instance.sealed_secrets = ""
        elif self.instance.sealed_secrets and "url" in self.changed_data:
            raise forms.ValidationError(
                _("Enter the secrets again to use them at another address.")
            )
        return data

    def require_approval_if_replaced(self) -> None:
        """Make every tool need approval again if the command or the address has changed.

        Another program's tools are not safe just because they have the same names.
        """
        if {"command", "url"} & set(self.changed_data):
            self.instance.tools.update(safe=False)


class _PastedServerForm(ToolServerForm):
    """Validates one pasted server. Its secrets come as a dict, since a value may span lines."""

    pasted_secrets: dict[str, str]

    def clean_secrets(self) -> dict[str, str]:
        return self.pasted_secrets


class PasteForm(forms.Form):
    """Adds or replaces servers from pasted JSON. If any of them is invalid, none is saved."""

    # `replace` is declared first, so that it has been cleaned before `clean_text` reads it.
    replace = forms.BooleanField(label=_("Replace servers that have the same name"), required=False)
    text = forms.CharField(label="JSON", widget=forms.Textarea({"rows": 16, **_LEFT_TO_RIGHT}))

    def clean_text(self) -> list[ToolServerForm]:
        """Return a valid, unsaved form for each server in the JSON."""
        servers = _parse_servers(self.cleaned_data["text"])
        server_forms = {
            name: _form_for(_usable_name(name), config) for name, config in servers.items()
        }
        if len({_usable_name(name) for name in servers}) < len(servers):
            raise forms.ValidationError(_("Two of the names are too alike. Rename one."))
        in_use = [form.instance.name for form in server_forms.values() if form.instance.pk]
        if in_use and not self.cleaned_data["replace"]:
            raise forms.ValidationError(
                _(
                    "These names are in use, so nothing was added: %(names)s. Rename them in the "
                    "JSON, or tick the box to replace them."
                )
                % {"names": ", ".join(in_use)}
            )
        errors = []
        for name, form in server_forms.items():
            if not form.is_valid():
                messages = [str(text) for texts in form.errors.values() for text in texts]
                errors.append(f"{name}: {' '.join(messages)}")
        if errors:
            raise forms.ValidationError(errors)
        return list(server_forms.values())

    @transaction.atomic
    def save(self) -> list[ToolServer]:
        for form in self.cleaned_data["text"]:
            form.save()
            form.require_approval_if_replaced()
        return [form.instance for form in self.cleaned_data["text"]]


def _parse_servers(text: str) -> dict[str, dict[str, Any]]:
    """Return each pasted server's configuration by its name, or raise ValidationError."""
    text = text.lstrip("\ufeff")
    # Guides often show only the inside of the object, so put the braces back.
    if text.startswith('"'):
        text = "{" + text.rstrip(",") + "}"
    try:
        pasted = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise forms.ValidationError(
            _("This is not valid JSON: %(error)s.") % {"error": error}
        ) from error
    servers = None
    if isinstance(pasted, dict):
        servers = pasted.get("mcpServers", pasted.get("servers", pasted))
    if not (
        isinstance(servers, dict)
        and servers
        and all(isinstance(config, dict) for config in servers.values())
    ):
        raise forms.ValidationError(_("Expected “mcpServers”, with each server under its name."))
    return servers


def _usable_name(name: str) -> str:
    """Reduce a name such as `@scope/my_server` to one that ToolServer accepts: `my-server`.

    A name with nothing usable in it is kept, so that the form reports it as invalid.
    """
    last_segment = name.rpartition("/")[2]
    slug = re.sub(r"[^A-Za-z0-9]+", "-", last_segment).strip("-")[:24]
    return slug or one_line(name)


def _form_for(name: str, config: dict[str, Any]) -> ToolServerForm:
    """Return a form filled from one pasted server. It edits any stored server of that name."""
    if config.get("type") == "sse":
        raise forms.ValidationError(
            _("%(name)s uses the old SSE transport. Give its streamable HTTP address.")
            % {"name": name}
        )
    arguments = config.get("args") or []
    secrets = config.get("env") or config.get("headers") or {}
    if not (isinstance(arguments, list) and isinstance(secrets, dict)):
        raise forms.ValidationError(_("“args” must be a list, and “env” and “headers” objects."))
    stored = ToolServer.objects.filter(name=name).first()
    command = ""
    if config.get("command"):
        command = shlex.join(str(word) for word in [config["command"], *arguments])
    data = {
        "name": name,
        "command": command,
        "url": str(config.get("url") or config.get("serverUrl") or config.get("httpUrl") or ""),
        "timeout": (stored or ToolServer()).timeout,
        "enabled": not config.get("disabled"),
        # Saving the form without the stored groups would open the server to every user.
        "groups": list(stored.groups.all()) if stored else [],
    }
    form = _PastedServerForm(data, instance=stored)
    form.pasted_secrets = {key: str(value) for key, value in secrets.items()}
    return form
