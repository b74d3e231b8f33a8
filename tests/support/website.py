"""A web server on loopback, for pages to fetch and for search services."""

import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from tests.support.exports import as_bytes


@dataclass
class Visit:
    path: str
    headers: dict
    body: bytes


def article(text, title="An article"):
    return (
        f"<!doctype html><title>{title}</title><header>Our site</header><nav>Home</nav>"
        f"<main>{text}</main><footer>All rights reserved</footer>"
    )


class Website:
    def __init__(self):
        self.reset()
        website = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                website.visits.append(Visit(unquote(self.path), dict(self.headers), sent))
                path = unquote(self.path.partition("?")[0])
                status, headers, body = website._pages.get(path, (404, {}, b""))
                self.send_response(status)
                for name, value in (headers | {"Content-Length": len(body)}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            do_POST = do_GET

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        self.port = self._server.server_port
        self.host = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.host}"

    def reset(self):
        self._pages = {}
        self.visits = []

    def serve(self, path, body=b"", content_type="text/html", status=200, **headers):
        """Serves text, bytes or JSON at this path, and returns its address."""
        data = body.encode() if isinstance(body, str) else as_bytes(body)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        self._pages[path] = (status, {"Content-Type": content_type} | headers, data)
        return self.url + path

    def close(self):
        self._server.shutdown()
        self._server.server_close()
