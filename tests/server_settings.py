"""The product's own settings with less waiting, for the servers and commands that tests start."""

from chatsite.settings import *  # noqa: F403

TIME_SCALE = 0.2
# The real hasher is slow on purpose. The real one comes second, so its hashes can still be read.
PASSWORD_HASHERS = [
    "django.contrib.auth.hashers.MD5PasswordHasher",
    "django.contrib.auth.hashers.PBKDF2PasswordHasher",
]
