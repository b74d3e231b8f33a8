"""The providers and models that an administrator has set up."""

import json
from decimal import Decimal
from typing import TYPE_CHECKING

from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator
from django.db import models
from django.utils.translation import gettext_lazy as _

from conversations.models.encryption import decrypt, encrypt

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise


class ProviderKind(models.TextChoices):
    """The kinds of service that Chatsite can talk to.

    Each value is also the usual prefix of a model's key, as in `google:gemini-3.8-flash`.
    """

    GOOGLE = "google", "Gemini"
    OPENAI = "openai", "OpenAI"
    OPENAI_CHAT = "openai-chat", _("OpenAI, through chat completions")
    ANTHROPIC = "anthropic", "Anthropic"
    OPENROUTER = "openrouter", "OpenRouter"
    GROQ = "groq", "Groq"
    DEEPSEEK = "deepseek", "DeepSeek"
    MISTRAL = "mistral", "Mistral"
    XAI = "xai", "xAI"
    AZURE = "azure", "Azure OpenAI"
    OLLAMA = "ollama", "Ollama"
    LLAMA_CPP = "llamacpp", "llama.cpp"
    LM_STUDIO = "lmstudio", "LM Studio"
    VLLM = "vllm", "vLLM"
    COMPATIBLE = "local", _("Other OpenAI-compatible server")
    BUILTIN = "builtin", _("Built-in")


class Provider(models.Model):
    """An account with a hosted service, or a local server, that offers models."""

    kind = models.CharField(_("kind"), max_length=20, choices=ProviderKind)
    name = models.CharField(
        _("name"), max_length=60, blank=True, help_text=_("Shown beside its models in the picker.")
    )
    prefix = models.SlugField(
        _("prefix"),
        unique=True,
        blank=True,
        help_text=_("Starts the names of its models. Needed only for a second one of a kind."),
    )
    base_url = models.CharField(
        _("address"),
        max_length=500,
        blank=True,
        help_text=_("Leave empty for the usual one. A server's address ends in /v1."),
    )
    # The API key, encrypted. Use `set_key` and `read_key`.
    sealed_key = models.TextField(blank=True, editable=False, serialize=False)
    # Extra headers for every request, as an encrypted JSON object.
    sealed_headers = models.TextField(blank=True, editable=False, serialize=False)
    is_local = models.BooleanField(
        _("local"),
        null=True,
        blank=True,
        help_text=_(
            "Whether text that is sent to it stays on your own machines. If this is left "
            "unknown, a loopback or private address counts as local."
        ),
    )

    class Meta:
        verbose_name = _("provider")
        verbose_name_plural = _("providers")
        ordering = ["prefix"]

    def __str__(self) -> str:
        if self.name:
            return self.name
        label = self.get_kind_display()
        return label if self.prefix == self.kind else f"{label} ({self.prefix})"

    def set_key(self, key: str) -> None:
        self.sealed_key = encrypt(key)

    def read_key(self) -> str | None:
        """Return the API key, or None if it was encrypted under a different SECRET_KEY."""
        return decrypt(self.sealed_key)

    def set_headers(self, headers: dict[str, str]) -> None:
        self.sealed_headers = encrypt(json.dumps(headers)) if headers else ""

    def read_headers(self) -> dict[str, str] | None:
        """Return the extra headers, or None if they were encrypted under another secret key."""
        text = decrypt(self.sealed_headers)
        if text is None:
            return None
        return json.loads(text or "{}")


def _price_field(label: "StrOrPromise") -> "models.DecimalField[Decimal | None, Decimal | None]":
    return models.DecimalField(
        label,
        max_digits=12,
        decimal_places=6,
        null=True,
        blank=True,
        validators=[MinValueValidator(0)],
        help_text=_("In dollars for a million tokens. Leave empty to use what is known of it."),
    )


class ChatModel(models.Model):
    """One of a provider's language models, with the administrator's settings for it."""

    class Thinking(models.TextChoices):
        OFF = "off", _("Off")
        MINIMAL = "minimal", _("Minimal")
        LOW = "low", _("Low")
        MEDIUM = "medium", _("Medium")
        HIGH = "high", _("High")

    provider = models.ForeignKey(Provider, models.CASCADE, related_name="chat_models")
    name = models.CharField(_("name"), max_length=300, help_text=_("As the provider spells it."))
    label = models.CharField(
        _("label"), max_length=80, blank=True, help_text=_("Shown in the picker instead.")
    )
    window = models.PositiveIntegerField(
        _("window"),
        null=True,
        blank=True,
        help_text=_("The most tokens that it can hold. Leave empty to use what is known of it."),
    )
    thinking = models.CharField(
        _("thinking effort"),
        max_length=10,
        choices=Thinking,
        blank=True,
        help_text=_("Leave empty for the model's own default."),
    )
    has_tools = models.BooleanField(
        _("can use tools"),
        null=True,
        blank=True,
        help_text=_("If this is left unknown, Chatsite finds it out from the model's server."),
    )
    sees_images = models.BooleanField(
        _("can see images"),
        null=True,
        blank=True,
        help_text=_("If this is left unknown, Chatsite finds it out from the model's server."),
    )
    input_price = _price_field(_("price of input"))
    cached_input_price = _price_field(_("price of cached input"))
    output_price = _price_field(_("price of output"))
    enabled = models.BooleanField(_("offered to users"), default=True)
    groups = models.ManyToManyField(
        "auth.Group",
        blank=True,
        related_name="chat_models",
        verbose_name=_("limited to groups"),
        help_text=_("Only their members and superusers may use it. With none, everyone may."),
    )
    is_default = models.BooleanField(_("default"), default=False)
    for_summaries = models.BooleanField(
        _("writes summaries and titles"),
        default=False,
        help_text=_("For every conversation, even one that is held with a local model."),
    )

    class Meta:
        verbose_name = _("model")
        verbose_name_plural = _("models")
        ordering = ["provider__prefix", "name"]
        constraints = [
            models.UniqueConstraint(fields=["provider", "name"], name="one_model_per_name")
        ]

    def __str__(self) -> str:
        return self.key

    @property
    def key(self) -> str:
        """The `prefix:name` by which conversations and the API refer to this model."""
        return f"{self.provider.prefix}:{self.name}"

    def clean(self) -> None:
        has_any_price = any(
            price is not None
            for price in (self.input_price, self.cached_input_price, self.output_price)
        )
        if has_any_price and (self.input_price is None or self.output_price is None):
            raise ValidationError(_("Give the prices of both input and output, or no prices."))

    def make_default(self) -> None:
        """Make this the only default model, in one statement."""
        ChatModel.objects.update(is_default=models.Q(pk=self.pk))


class ModelRecord(models.Model):
    """What Chatsite has found out about one model at one server. `providers.known` reads it.

    It has no key to Provider or ChatModel, because a model that the environment sets up has
    neither, and because what is true at one address must not follow a provider to another.
    """

    LONGEST_NAME = 300

    # `Endpoint.digest`. The address itself is not stored, since it may hold a password.
    server = models.CharField(max_length=64)
    name = models.CharField(max_length=LONGEST_NAME)
    # Whether the model has been used. The catalog does not load all of a gateway's long list.
    in_use = models.BooleanField(default=False)
    # Each ability that the server publishes, with its origin. Null until the server has answered.
    published = models.JSONField(null=True)
    refused_tools = models.BooleanField(default=False)
    # The size to which the server cut a request, and the window that was believed at the time.
    cut_at = models.PositiveIntegerField(null=True)
    window_at_cut = models.PositiveIntegerField(null=True)
    cut_expires_at = models.DateTimeField(null=True)
    # The one conversation to which the cut applies until it is confirmed. Null means all of them.
    cut_only_in = models.UUIDField(null=True)
    # Real tokens for each estimated token, by script.
    rates = models.JSONField(default=dict)

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["server", "name"], name="one_record_per_model")
        ]

    def __str__(self) -> str:
        return self.name
