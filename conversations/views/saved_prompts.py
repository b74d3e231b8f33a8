"""The settings tab for saved prompts, and the list that a slash opens in the message box."""

from django import forms
from django.contrib.auth.decorators import login_required
from django.db import IntegrityError, transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from conversations.models import SavedPrompt
from conversations.models.saved_prompt import MAX_PROMPTS
from conversations.views.settings_page import render_tab
from memory.text.cleaning import one_line
from memory.users import user_id_of


class PromptForm(forms.ModelForm[SavedPrompt]):
    class Meta:
        model = SavedPrompt
        fields = ["name", "text"]
        widgets = {
            "name": forms.TextInput({"dir": "auto", "autocomplete": "off"}),
            "text": forms.Textarea({"rows": 5, "class": "by-line"}),
        }

    def clean_name(self) -> str:
        name = one_line(self.cleaned_data["name"]).lstrip("/ ")
        if not name:
            raise forms.ValidationError(_("A prompt needs a name."))
        return name

    def clean_text(self) -> str:
        return str(self.cleaned_data["text"]).replace("\r\n", "\n")


@login_required
@never_cache
def page(request: HttpRequest, prompt_id: int | None = None) -> HttpResponse:
    """List the user's prompts, with the form that adds one or edits this one."""
    owner_id = user_id_of(request)
    prompts = SavedPrompt.objects.owned_by(owner_id)
    prompt = SavedPrompt(owner_id=owner_id)
    if prompt_id is not None:
        prompt = get_object_or_404(prompts, id=prompt_id)
    form = PromptForm(request.POST or None, instance=prompt)
    if form.is_valid() and prompt_id is None and prompts.count() >= MAX_PROMPTS:
        form.add_error("name", _("You may have %(count)d prompts.") % {"count": MAX_PROMPTS})
    if form.is_valid():
        try:
            with transaction.atomic():
                form.save()
        except IntegrityError:
            # A double click sends the same new prompt twice, which is no error.
            if not prompts.filter(name=prompt.name, text=prompt.text).exists():
                form.add_error("name", _("You have a prompt with this name already."))
    if form.is_valid():
        return redirect("saved_prompts")
    context = {"form": form, "prompts": prompts, "is_editing": prompt_id is not None}
    return render_tab(request, "settings/saved_prompts.html", context)


@require_POST
@login_required
def delete(request: HttpRequest, prompt_id: int) -> HttpResponse:
    get_object_or_404(SavedPrompt.objects.owned_by(user_id_of(request)), id=prompt_id).delete()
    return redirect("saved_prompts")


@require_safe
@login_required
@never_cache
def menu(request: HttpRequest) -> HttpResponse:
    context = {"prompts": SavedPrompt.objects.owned_by(user_id_of(request))}
    return render(request, "chat/commands.html", context)
