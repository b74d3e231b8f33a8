"""The MCP servers that an administrator has added, and the tools that they last listed."""

from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.utils.translation import gettext_lazy as _

from conversations.models.owned import closed_to


class ToolServer(models.Model):
    """An MCP server, which is either a command that Chatsite runs or an address that it calls."""

    name = models.CharField(
        _("name"),
        max_length=24,
        unique=True,
        validators=[
            RegexValidator(
                r"\A[A-Za-z][A-Za-z0-9-]*\Z", _("Use Latin letters, digits and hyphens.")
            )
        ],
        help_text=_("Shown to users, and put in front of the names of its tools."),
    )
    command = models.CharField(
        _("command"),
        max_length=2_000,
        blank=True,
        help_text=_("With its arguments. It runs on this server, as the user who runs Chatsite."),
    )
    url = models.CharField(
        _("address"), max_length=500, blank=True, help_text=_("Instead, for streamable HTTP.")
    )
    # An encrypted JSON object: the command's environment, or the requests' headers.
    sealed_secrets = models.TextField(blank=True, editable=False, serialize=False)
    timeout = models.PositiveIntegerField(
        _("seconds for a call"),
        default=60,
        validators=[MinValueValidator(1), MaxValueValidator(3_600)],
    )
    enabled = models.BooleanField(_("offered to users"), default=True)
    groups = models.ManyToManyField(
        "auth.Group",
        blank=True,
        related_name="tool_servers",
        verbose_name=_("limited to groups"),
        help_text=_("Only their members and superusers may use it. With none, everyone may."),
    )

    class Meta:
        verbose_name = _("MCP server")
        verbose_name_plural = _("MCP servers")
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def open_to(cls, user_id: int) -> models.QuerySet["ToolServer"]:
        """Return the enabled servers that this user may use."""
        return cls.objects.filter(enabled=True).exclude(id__in=closed_to(cls, user_id).values("id"))

    @classmethod
    def offered(cls, user_id: int) -> models.QuerySet["ToolServer"]:
        """Return those servers with only their enabled tools prefetched."""
        tools = models.Prefetch("tools", ServerTool.objects.filter(enabled=True))
        return cls.open_to(user_id).prefetch_related(tools)


class ServerTool(models.Model):
    """A tool as its MCP server last listed it.

    Tools are stored so that building a request never waits for the server, and the request stays
    the same while the server is down.
    """

    server = models.ForeignKey(ToolServer, models.CASCADE, related_name="tools")
    name = models.CharField(_("name"), max_length=200)
    description = models.TextField(_("description"), blank=True)
    # The JSON schema of the arguments. This is text, because a JSON column may reorder keys.
    schema = models.TextField()
    safe = models.BooleanField(_("runs without asking"), default=False)
    enabled = models.BooleanField(_("offered"), default=True)

    class Meta:
        verbose_name = _("tool")
        verbose_name_plural = _("tools")
        ordering = ["server__name", "name"]
        constraints = [models.UniqueConstraint(fields=["server", "name"], name="one_tool_per_name")]

    def __str__(self) -> str:
        return self.name
