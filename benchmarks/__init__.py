"""Run each as `python -m benchmarks.NAME`. Importing this sets Django up on a scratch folder."""

import os

import django
from django.core.management import call_command

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()
call_command("migrate", verbosity=0)
