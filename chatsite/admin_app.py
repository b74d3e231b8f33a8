"""The configuration that the settings list in place of `django.contrib.admin`."""

from django.contrib.admin.apps import SimpleAdminConfig


class ChatsiteAdminConfig(SimpleAdminConfig):
    """Uses our admin site. It leaves finding the pages to urls.py, so commands start sooner."""

    default_site = "chatsite.admin_site.ChatsiteAdminSite"
