"""The benchmarks behind docs/measurements.md. Run each as `python -m benchmarks.NAME`.

`site`, `streams`, `loading`, `heavy_uses`, `recall_data`, `learning_scores`, `plot` and
`chainlit_relay` are helpers, and every other module is a benchmark. Importing this package sets
Django up with the test settings, in a scratch data folder.
"""

import os

import django
from django.core.management import call_command

# The test settings remove the user's keys, which a benchmark of a real model needs.
USER_ENVIRONMENT = dict(os.environ)

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()
call_command("migrate", verbosity=0)
