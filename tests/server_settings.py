"""The product's own settings with less waiting, for the servers and commands that tests start."""

from chatsite.settings import *  # noqa: F403

# A smaller scale makes the suite slower, since idle servers then spend more time polling.
TIME_SCALE = 0.4
# The real hasher is slow on purpose. The real one comes second, so its hashes can still be read.
PASSWORD_HASHERS = [
    "django.contrib.auth.hashers.MD5PasswordHasher",
    "django.contrib.auth.hashers.PBKDF2PasswordHasher",
]
