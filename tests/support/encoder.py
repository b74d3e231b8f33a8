"""The real built-in embedding model, which is downloaded and converted once on each machine."""

from conversations.providers.encoder import files, installer
from tests.support.server import run

BUILTIN_ENCODER = files.KEY


def install():
    """Put the model in the user's own cache, where every server that a test starts finds it."""

    async def wait_until_installed():
        async for _downloaded_bytes in installer.install():
            pass

    if not files.is_installed():
        run(wait_until_installed())
