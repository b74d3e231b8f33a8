"""The forms that set up a provider, in the admin and on the page that connects a model."""

import hashlib
from typing import Any
from urllib.parse import urlsplit

from django import forms
from django.db import transaction
from django.utils.translation import gettext_lazy as _

from conversations.exceptions import Invalid, ServiceError
from conversations.models import ChatModel, Provider
from conversations.providers.catalog import spec_of, unused_prefix
from conversations.providers.clients import validate_endpoint
from conversations.providers.endpoint import Endpoint, endpoint_of
from conversations.providers.headers import parse_headers
from conversations.providers.presets import PRESETS
from conversations.providers.spec import ModelSpec
from conversations.services import connections as connection_service
from memory.text.cleaning import one_line

# Django refuses a form of more than 1,000 fields, and each ticked model is one.
MAX_MODELS = 900


class SecretTextarea(forms.Textarea):
    """A textarea that, like a password input, is empty when a form is shown again."""

    def format_value(self, value: object) -> None:
        return None


class ProviderForm(forms.ModelForm[Provider]):
    """Adds or edits a provider. Its key and headers are encrypted, and never shown again."""

    key = forms.CharField(
        label=_("API key"),
        required=False,
        max_length=2_000,
        widget=forms.PasswordInput(attrs={"autocomplete": "new-password"}),
        help_text=_("Never shown again. Leave empty to keep the stored or the environment's key."),
    )
    forget_key = forms.BooleanField(label=_("Remove the stored key"), required=False)
    headers = forms.CharField(
        label=_("Extra headers"),
        required=False,
        max_length=8_000,
        widget=SecretTextarea(attrs={"rows": 2, "dir": "ltr", "spellcheck": "false"}),
        help_text=_(
            "Write one “Name: value” on each line. They are never shown again. Leave this empty "
            "to keep the stored headers, or fill it in to replace them all."
        ),
    )
    forget_headers = forms.BooleanField(label=_("Remove the stored headers"), required=False)

    class Meta:
        model = Provider
        fields = ["kind", "name", "prefix", "base_url", "is_local"]

    def clean_name(self) -> str:
        return one_line(self.cleaned_data["name"])

    def clean_headers(self) -> dict[str, str]:
        return parse_headers(self.cleaned_data["headers"])

    def clean_base_url(self) -> str:
        """Validate the address, and add the usual path to an address that has none."""
        address: str = self.cleaned_data["base_url"].rstrip("/")
        if not address:
            return ""
        try:
            url = urlsplit(address)
            valid = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
        except ValueError:
            valid = False
        if not valid or " " in address or url.fragment or not address.isprintable():
            raise forms.ValidationError(_("Give an address such as http://127.0.0.1:11434/v1."))
        if url.username or url.password or url.query:
            raise forms.ValidationError(_("Leave passwords and queries out. Use the key instead."))
        preset = PRESETS.get(self.cleaned_data.get("kind", ""))
        if preset and not preset.has_own_sdk and not url.path:
            return address + preset.usual_path
        return address

    def clean(self) -> dict[str, Any]:
        super().clean()
        data = self.cleaned_data
        provider = self.instance
        if self.errors:
            return data
        namesakes = Provider.objects.filter(name__iexact=data["name"]).exclude(id=provider.id)
        if data["name"] and namesakes.exists():
            raise forms.ValidationError(_("Another connection already has this name."))
        self._take_secrets()
        proposed = Provider(
            kind=data["kind"],
            base_url=data["base_url"],
            sealed_key=provider.sealed_key,
            sealed_headers=provider.sealed_headers,
        )
        try:
            validate_endpoint(endpoint_of(proposed))
        except ServiceError as error:
            raise forms.ValidationError(str(error)) from error
        if not data.get("prefix"):
            data["prefix"] = provider.prefix or unused_prefix(endpoint_of(proposed))
        return data

    def _take_secrets(self) -> None:
        """Put a typed key and typed headers on the provider.

        The stored ones are refused for a changed address. Otherwise anyone who can edit a provider
        could have its secrets sent to their own server.
        """
        data = self.cleaned_data
        provider = self.instance
        server_changed = (data["kind"], data["base_url"]) != (provider.kind, provider.base_url)
        if data["key"] or data["forget_key"]:
            provider.set_key(data["key"])
        elif provider.sealed_key and server_changed:
            raise forms.ValidationError(_("Enter the key again to use it at another address."))
        if data["headers"] or data["forget_headers"]:
            provider.set_headers(data["headers"])
        elif provider.sealed_headers and server_changed:
            raise forms.ValidationError(
                _("Enter the headers again to use them at another address, or remove them.")
            )


def version_of(provider: Provider) -> str:
    """Return a digest of what the Connect page shows of a connection, to notice a stale form."""
    offered = provider.chat_models.filter(enabled=True).values_list("name", flat=True)
    shown = (provider.name, provider.base_url, provider.is_local, sorted(offered))
    return hashlib.sha256(repr(shown).encode()).hexdigest()


class ModelNamesField(forms.Field):
    """Any number of models' names. They need not be among those that the server lists."""

    widget = forms.MultipleHiddenInput

    def to_python(self, value: Any) -> list[str]:
        one_name = forms.CharField(max_length=300, required=False)
        names = [one_line(one_name.clean(name)) for name in value or ()]
        if len(names) > MAX_MODELS:
            raise forms.ValidationError(
                _("A connection can offer at most %(count)s models.") % {"count": MAX_MODELS}
            )
        return [name for name in dict.fromkeys(names) if name]


class ConnectForm(ProviderForm):
    """Adds or edits a connection on the Connect page, with the models that it offers.

    Only a form that names a `connection` can change an address. Any other form adds a connection,
    or adds models to the one that already has this server and name.

    The page sends `models` and `default_model`. A form with neither means "use this model": it
    connects the one model in `model`, and makes it the default.
    """

    connection = forms.ModelChoiceField(
        Provider.objects.all(),
        required=False,
        error_messages={"invalid_choice": _("This connection has been removed.")},
    )
    version = forms.CharField(required=False)
    models = ModelNamesField(required=False)
    default_model = forms.CharField(required=False, max_length=300)
    model = forms.CharField(label=_("Model"), required=False, max_length=300)
    has_tools = forms.BooleanField(required=False)

    def add_prefix(self, field_name: str) -> str:
        """Return a field's name in the request, where `name` is public and means the model."""
        return {"model": "name", "name": "connection_name"}.get(field_name, field_name)

    @property
    def is_single_model(self) -> bool:
        return "models" not in self.data and "default_model" not in self.data

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if self.errors:
            return data
        stored = data["connection"] or self._same_connection()
        self._stored_endpoint = endpoint_of(stored) if stored else None
        if stored:
            self.instance = stored
            data["prefix"] = stored.prefix
        if data["connection"]:
            if data["version"] != version_of(self.instance):
                raise forms.ValidationError(
                    _("This connection has changed since you opened it. Reload the page.")
                )
        elif stored:
            has_another_key = data["key"] and stored.read_key() not in ("", data["key"])
            if has_another_key and not self.is_single_model:
                raise forms.ValidationError(
                    _(
                        "This server is already connected with another key. Edit that "
                        "connection, or give this one a name of its own."
                    )
                )
            data["base_url"] = stored.base_url
            data["name"] = stored.name
            if data["is_local"] is None:
                data["is_local"] = stored.is_local
        return super().clean()

    def _same_connection(self) -> Provider | None:
        """Return the connection to this server. With another name, it is a second account."""
        data = self.cleaned_data
        entered = endpoint_of(Provider(kind=data["kind"], base_url=data["base_url"]))
        for stored in Provider.objects.filter(kind=data["kind"]).order_by("name", "id"):
            if endpoint_of(stored).is_same_server(entered) and data["name"] in ("", stored.name):
                return stored
        return None

    def endpoint(self) -> Endpoint:
        return endpoint_of(self.instance)

    def model_names(self) -> list[str]:
        """Return the names of the models to offer, or raise Invalid if one is needed."""
        data = self.cleaned_data
        names: list[str] = data["models"]
        if self.is_single_model:
            name = one_line(data["model"]) or self.endpoint().preset.default_model
            names = [name] if name else []
        if not names and not data["connection"]:
            raise Invalid(_("Choose a model. “List models” shows what the server has."))
        return names

    def spec(self) -> ModelSpec:
        """Return the model to test, without saving anything. Queries the database."""
        name = one_line(self.cleaned_data["model"]) or next(iter(self.model_names()), "")
        if not name:
            raise Invalid(_("Choose a model. “List models” shows what the server has."))
        stored = ChatModel.objects.filter(provider_id=self.instance.id, name=name).first()
        model = stored or ChatModel(name=name)
        model.provider = self.instance
        if self.is_single_model:
            model.has_tools = self._typed_has_tools(model)
        return spec_of(model)

    def _typed_has_tools(self, model: ChatModel) -> bool | None:
        """Return False if `has_tools` was left out. Sending it only allows what the server can."""
        if not self.cleaned_data["has_tools"]:
            return False
        return model.has_tools or None

    def spec_to_check(self) -> ModelSpec | None:
        """Return a model with which to check the server, or None if it need not be checked.

        An edit that only renames a connection or withdraws models works while the server is down.
        """
        names = self.model_names()
        if self.cleaned_data["connection"] and self.endpoint() == self._stored_endpoint:
            offered = self.instance.chat_models.filter(enabled=True, name__in=names)
            if offered.count() == len(names):
                return None
        return self.spec()

    @transaction.atomic
    def connect(self) -> None:
        """Save the connection and its models."""
        names = self.model_names()
        provider = self.instance
        default_name = names[0] if self.is_single_model else self.cleaned_data["default_model"]
        if default_name and default_name not in names:
            raise Invalid(_("The default model must be one of the ticked models."))
        is_edit = bool(self.cleaned_data["connection"]) and not self.is_single_model
        connection_service.save(provider, names, default_name, only_these=is_edit)
        if self.is_single_model:
            model = provider.chat_models.get(name=default_name)
            model.has_tools = self._typed_has_tools(model)
            if not (model.label or provider.name) and provider.prefix != provider.kind:
                # A program that shows only labels must be able to tell two servers' models apart.
                model.label = f"{model.name[:50]} ({provider.prefix})"[:80]
            model.save(update_fields=["has_tools", "label"])
