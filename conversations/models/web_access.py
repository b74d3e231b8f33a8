"""What an administrator allows on the web: reading pages, and a service that searches."""

from django.db import models
from django.utils.translation import gettext_lazy as _


class WebAccess(models.Model):
    """The site's web settings, in one row at most. An upgraded site starts with fetching off."""

    class Service(models.TextChoices):
        SEARXNG = "searxng", "SearXNG"
        TAVILY = "tavily", "Tavily"

    id = models.PositiveSmallIntegerField(primary_key=True, default=1)
    allow_fetching = models.BooleanField(
        _("read web pages"),
        default=True,
        help_text=_(
            "Lets this server open the links that users paste, and models read pages in "
            "conversations that have the web switched on. Private addresses are refused."
        ),
    )
    search_service = models.CharField(
        _("search service"),
        max_length=10,
        choices=Service.choices,
        blank=True,
        help_text=_("For models whose provider has no search. It is sent the models' queries."),
    )
    search_url = models.CharField(
        _("address"),
        max_length=500,
        blank=True,
        help_text=_("SearXNG's, such as http://127.0.0.1:8888. Leave it empty for Tavily."),
    )
    sealed_key = models.TextField(blank=True, editable=False, serialize=False)

    class Meta:
        verbose_name = verbose_name_plural = _("web access")
        default_permissions = ["change"]

    def __str__(self) -> str:
        return str(self._meta.verbose_name)

    @classmethod
    def load(cls) -> "WebAccess":
        """Return the row, or an unsaved default if nothing has been stored."""
        return cls.objects.first() or cls()

    @property
    def has_tools(self) -> bool:
        """Whether a conversation's web switch gives a model any tool of Chatsite's."""
        return self.allow_fetching or bool(self.search_service)
