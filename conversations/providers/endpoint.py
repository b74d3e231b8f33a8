"""A provider's server as a plain value, made from the environment or from a stored connection."""

import hashlib
import ipaddress
import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

from conversations.models import Provider, ProviderKind
from conversations.providers.presets import PRESETS, Preset

# The variables from which the makers' SDKs take their address, if they are given none.
_SDK_URL_VARIABLES = {
    ProviderKind.GOOGLE: "GOOGLE_GEMINI_BASE_URL",
    ProviderKind.OPENAI: "OPENAI_BASE_URL",
    ProviderKind.OPENAI_CHAT: "OPENAI_BASE_URL",
    ProviderKind.ANTHROPIC: "ANTHROPIC_BASE_URL",
}


@dataclass(frozen=True)
class Endpoint:
    """A provider's server: its kind, its address and the API key to send to it."""

    kind: ProviderKind
    base_url: str = ""
    # None when the stored key cannot be decrypted.
    key: str | None = field(default="", repr=False)
    # Extra headers, as (name, value). They are as secret as the key, and None in the same case.
    headers: tuple[tuple[str, str], ...] | None = field(default=(), repr=False)
    # What an administrator called this connection, and whether they marked it as local or hosted.
    name: str = field(default="", compare=False)
    marked_local: bool | None = field(default=None, compare=False)

    @property
    def is_local(self) -> bool:
        """Whether text that is sent here stays on the site's own machines."""
        if self.marked_local is not None:
            return self.marked_local
        if self.kind == ProviderKind.BUILTIN:
            return True
        return not self.preset.hosted and _is_private_host(urlsplit(self.base_url).hostname or "")

    @property
    def preset(self) -> Preset:
        return PRESETS[self.kind]

    @property
    def digest(self) -> str:
        """Identifies the server, for storing what is found out about its models."""
        url = self.base_url or os.environ.get(_SDK_URL_VARIABLES.get(self.kind, ""), "")
        server = f"{self.kind} {url}"
        if self.headers:
            # A gateway may route by a header. Headers are secret, so their hash is a keyed one.
            headers = sorted((name.lower(), value) for name, value in self.headers)
            return salted_hmac("servers", f"{server} {headers}", algorithm="sha256").hexdigest()
        return hashlib.sha256(server.encode()).hexdigest()

    def is_same_server(self, other: "Endpoint") -> bool:
        return self.kind == other.kind and self.base_url.rstrip("/") == other.base_url.rstrip("/")

    @property
    def provider_name(self) -> str:
        """The name by which error messages refer to this provider."""
        if self.name:
            return self.name
        if self.kind == ProviderKind.COMPATIBLE:
            return _("The model's server")
        return "OpenAI" if self.kind == ProviderKind.OPENAI_CHAT else str(self.kind.label)


def _is_private_host(host: str) -> bool:
    """Whether the host is a loopback or private address, or a name that only a LAN can have."""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        is_bare_name = bool(host) and "." not in host
        return is_bare_name or host.endswith((".localhost", ".local", ".internal", ".home.arpa"))


def endpoint_from_environment(kind: ProviderKind) -> Endpoint:
    preset = PRESETS[kind]
    url = os.environ.get(preset.url_variable, "").strip() or preset.usual_url
    for variable in preset.key_variables:
        key = os.environ.get(variable, "").strip()
        if key:
            return Endpoint(kind, url, key)
    return Endpoint(kind, url)


def endpoint_of(provider: Provider) -> Endpoint:
    """Return a stored provider's endpoint. With no address, it falls back on the environment."""
    kind = ProviderKind(provider.kind)
    key = provider.read_key()
    base_url = provider.base_url
    # The environment's key goes to the environment's address only.
    if not base_url:
        fallback = endpoint_from_environment(kind)
        base_url = fallback.base_url
        if key == "":
            key = fallback.key
    headers = provider.read_headers()
    return Endpoint(
        kind,
        base_url,
        key,
        headers=None if headers is None else tuple(headers.items()),
        name=provider.name,
        marked_local=provider.is_local,
    )
