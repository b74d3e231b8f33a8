"""Starts the MCP server of `mcp_server.py`."""

import subprocess
import sys
from contextlib import contextmanager

from tests.support.server import ROOT, eventually, free_port, is_listening

SCRIPT = str(ROOT / "tests/support/mcp_server.py")


@contextmanager
def over_http():
    """Run the server until the block ends, and yield its address."""
    port = free_port()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, SCRIPT, str(port)], **quiet) as process:
        try:
            eventually(lambda: is_listening(port), 60)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.kill()
