"""The URL of the page that edits `memory.md`."""

from django.urls import path

from memory import views

urlpatterns = [
    path("memory/file", views.as_file, name="memory_file"),
]
