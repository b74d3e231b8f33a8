"""Creates the owner's account on a new site, through a secret link that `serve` prints."""

from pathlib import Path

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.forms import UserCreationForm
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from filelock import FileLock

from chatsite.config import stored_secret
from conversations.models import Preferences
from conversations.services import search_by_meaning


def _secret_file() -> Path:
    return settings.DATA_DIR / "setup-secret"


def setup_path() -> str | None:
    """Return the path of the set-up page, with its secret, or None if an account exists."""
    if User.objects.exists():
        return None
    return reverse("setup", args=[stored_secret(_secret_file())])


@never_cache
def create_owner(request: HttpRequest, secret: str) -> HttpResponse:
    """Show the set-up form, and create the first account from it as a superuser."""
    if User.objects.exists():
        return redirect("home")
    if not constant_time_compare(secret, stored_secret(_secret_file())):
        return render(request, "accounts/no_account.html", {"wrong_link": True}, status=404)
    form: UserCreationForm[User] = UserCreationForm(request.POST or None)
    offer = search_by_meaning.offer()
    wants_meaning = "search_by_meaning" in request.POST
    wants_recall = "recall_everywhere" in request.POST
    wants_learning = "learn" in request.POST
    if not form.is_valid():
        context = {
            "form": form,
            "offer": offer,
            "is_ticked": wants_meaning or not form.is_bound,
            "recall_is_ticked": wants_recall or not form.is_bound,
            "learn_is_ticked": wants_learning or not form.is_bound,
        }
        return render(request, "accounts/setup.html", context)
    owner = form.save(commit=False)
    owner.is_staff = owner.is_superuser = True
    # Check again under a lock, so that two forms sent at once cannot both create an owner.
    with FileLock(settings.DATA_DIR / "setup.lock"):
        if User.objects.exists():
            return redirect("home")
        owner.save()
    Preferences.objects.create(
        owner=owner,
        recall_everywhere=wants_recall,
        recall_answered=True,
        learn=wants_learning,
        learn_answered=True,
    )
    if wants_meaning and offer.can_switch_on:
        search_by_meaning.switch(on=True)
    _secret_file().unlink(missing_ok=True)
    auth.login(request, owner, backend="django.contrib.auth.backends.ModelBackend")
    return redirect("connect")
