"""Names a model's connection, so that two servers' models of one name can be told apart."""

from django.utils.translation import gettext as _

from conversations.providers.spec import ModelSpec


def connection_name(spec: ModelSpec) -> str:
    """Return the name that an administrator gave the model's connection, or else its kind."""
    if spec.endpoint.name:
        return spec.endpoint.name
    kind = spec.endpoint.kind
    prefix = spec.key.partition(":")[0]
    return str(kind.label) if prefix == kind else f"{kind.label} ({prefix})"


def local_or_hosted(is_local: bool) -> str:
    return _("Local") if is_local else _("Hosted")
