"""The pages under Settings: a user's preferences, their usage, their privacy and their data."""

from functools import cache
from zoneinfo import available_timezones

from django import forms
from django.conf import settings
from django.contrib.auth.decorators import login_required
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils.translation import gettext_lazy as _
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import ensure_csrf_cookie
from django.views.decorators.http import require_POST, require_safe

from conversations.files import space
from conversations.models import AdminAccess, Attachment, Preferences, RecallBlock
from conversations.providers import quota
from conversations.rendering import charts
from conversations.services import privacy as privacy_service
from conversations.services import recall as recall_service
from conversations.services import shares as share_service
from conversations.services.usage import Period
from conversations.views.learning import learning_context
from conversations.views.settings_page import render_tab
from memory.users import user_id_of

_DAYS_SHOWN = 30
_READS_PER_PAGE = 50


@cache
def _time_zone_choices() -> list[tuple[str, str]]:
    names = (name for name in available_timezones() if "/" in name or name == "UTC")
    return [(name, name.replace("_", " ")) for name in sorted(names)]


class PreferencesForm(forms.ModelForm[Preferences]):
    language = forms.ChoiceField(
        label=_("Language"),
        required=False,
        choices=[("", _("As in the browser")), *settings.LANGUAGES],
    )
    time_zone = forms.ChoiceField(
        label=_("Time zone"),
        required=False,
        choices=lambda: [("", _("As in the browser")), *_time_zone_choices()],
    )

    class Meta:
        model = Preferences
        fields = [
            "instructions",
            "language",
            "time_zone",
            "recall_everywhere",
            "learn",
            "share_local",
        ]
        widgets = {
            "instructions": forms.Textarea({"rows": 5, "class": "by-line"}),
            "recall_everywhere": forms.CheckboxInput({"aria-describedby": "recall-help"}),
            "learn": forms.CheckboxInput({"aria-describedby": "learn-help"}),
            "share_local": forms.CheckboxInput({"aria-describedby": "share-local-help"}),
        }
        help_texts = {
            "instructions": _("Sent in every conversation: how to answer, and what to assume.")
        }

    def general_fields(self) -> list[forms.BoundField]:
        """Return the fields that come before the section on recall."""
        return [self["instructions"], self["language"], self["time_zone"]]

    def clean_instructions(self) -> str:
        return self.cleaned_data["instructions"].replace("\r\n", "\n")


@login_required
@never_cache
def preferences(request: HttpRequest) -> HttpResponse:
    """Show or save the user's instructions, language, time zone, recall and learning."""
    owner_id = user_id_of(request)
    form = PreferencesForm(request.POST or None, instance=Preferences.of(owner_id))
    if not form.is_valid():
        context = {
            "form": form,
            "saved": "saved" in request.GET,
            "privacy_statement": privacy_service.statement(owner_id),
            "blocked": recall_service.blocked(owner_id),
        }
        return render_tab(request, "settings/preferences.html", context)
    if "recall_everywhere" in form.changed_data:
        form.instance.recall_answered = True
    if "learn" in form.changed_data:
        form.instance.learn_answered = True
    form.save()
    return redirect(f"{request.path}?saved")


@require_POST
@login_required
def unblock_recall(request: HttpRequest, message_id: int) -> HttpResponse:
    """Let a message be recalled again."""
    get_object_or_404(RecallBlock.objects.owned_by(user_id_of(request)), pk=message_id).delete()
    return redirect(f"{reverse('settings')}#not-recalled")


@require_safe
@login_required
@never_cache
def usage(request: HttpRequest) -> HttpResponse:
    """Show the user's own recent usage, and how near they are to any limits."""
    owner_id = user_id_of(request)
    period = Period.of_last(_DAYS_SHOWN, owner_id=owner_id)
    context = {
        "total": period.total(),
        "models": period.by("model"),
        "chart": charts.measure_chart(
            str(_("Tokens")), period, period.by_day("model"), "tokens", charts.format_count
        ),
        "limits": Preferences.of(owner_id),
        "unsent_files": Attachment.objects.owned_by(owner_id).unsent().select_related("file"),
        "used": quota.used_today(owner_id),
        "megabytes_used": f"{space.bytes_used(owner_id) / space.MEGABYTE:,.1f}",
    }
    return render_tab(request, "settings/usage.html", context)


@require_safe
@login_required
@never_cache
def privacy(request: HttpRequest) -> HttpResponse:
    """Show who can read the user's conversations, and who has."""
    owner_id = user_id_of(request)
    reads = AdminAccess.objects.owned_by(owner_id).select_related("conversation")
    context = {
        "statement": privacy_service.statement(owner_id),
        "shares": share_service.owned_by(owner_id).defer("message_ids"),
        "page": Paginator(reads, _READS_PER_PAGE).get_page(request.GET.get("page")),
    }
    return render_tab(request, "settings/privacy.html", context)


@require_safe
@login_required
@never_cache
@ensure_csrf_cookie
def data(request: HttpRequest) -> HttpResponse:
    """Show the page for importing, exporting and deleting data. Its script calls the API."""
    return render_tab(request, "settings/data.html", learning_context(user_id_of(request)))
