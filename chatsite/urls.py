"""The root URLs: the health check, accounts and the admin, followed by each app's URLs."""

from allauth.account.models import EmailAddress
from allauth.socialaccount.models import SocialApp, SocialToken
from django.apps import apps
from django.contrib import admin
from django.contrib.auth import views as auth
from django.urls import include, path, re_path, reverse_lazy
from django.utils.translation import gettext_lazy as _
from django.views.i18n import JavaScriptCatalog

from chatsite import views
from chatsite.accounts import first_run, forgotten_password, invitations, login, single_sign_on

admin.autodiscover()
# These pages of the libraries would stay empty, or change nothing.
admin.site.unregister([EmailAddress, SocialApp, SocialToken])
# The apps' names head their pages' breadcrumbs.
apps.get_app_config("auth").verbose_name = _("People")
apps.get_app_config("axes").verbose_name = _("Logins")
apps.get_app_config("socialaccount").verbose_name = _("Logins")

password_change = auth.PasswordChangeView.as_view(
    template_name="accounts/password.html", success_url=reverse_lazy("password_changed")
)
password_changed = auth.PasswordChangeDoneView.as_view(template_name="accounts/password.html")

handler500 = views.server_error

urlpatterns = [
    path("healthz", views.health),
    path("setup/<str:secret>", first_run.create_owner, name="setup"),
    path("login", login.LoginView.as_view(), name="login"),
    path("invitation/<str:secret>", invitations.accept, name="invitation"),
    path("login/forgot", forgotten_password.ask, name="forgotten_password"),
    path("login/oidc", single_sign_on.start, name="single_sign_on"),
    # django-allauth finds this route by its name.
    path(
        "login/<slug:provider_id>/callback", single_sign_on.finish, name="openid_connect_callback"
    ),
    path("logout", auth.LogoutView.as_view(), name="logout"),
    path("account/password", password_change, name="password_change"),
    path("account/password/changed", password_changed, name="password_changed"),
    path("translations.js", JavaScriptCatalog.as_view(packages=["chatsite"]), name="translations"),
    path("admin/", admin.site.urls),
    path("", include("conversations.urls")),
    path("", include("memory.urls")),
    re_path("^api/", views.no_such_route),
]
