"""Web servers on loopback, for tests of downloads."""

import hashlib
import threading
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer, SimpleHTTPRequestHandler

COMMIT = "c0" * 20  # that of every repository's main branch


@contextmanager
def _running(handler):
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        server.address, server.asked = f"http://127.0.0.1:{server.server_port}", []
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


@contextmanager
def serving(folder):
    """Yields the folder's address, and a list that gathers the paths asked for."""

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            self.server.asked.append(self.path)

    with _running(partial(Handler, directory=folder)) as server:
        yield server.address, server.asked


@contextmanager
def standing_in(files):
    """Serves bytes by path, with the headers of the Hugging Face hub.

    The server's `faults` befall the next downloads, one each: "cut", "damage" or None.
    """

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            self.server.asked.append(self.path)

        def do_HEAD(self):
            if (content := files.get(self.path)) is None:
                return self.send_error(404)
            start = int(self.headers.get("Range", "bytes=0-")[6:].partition("-")[0])
            revision = self.path.partition("/resolve/")[2].partition("/")[0]
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", len(content) - start)
            self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
            self.send_header("X-Repo-Commit", revision.replace("main", COMMIT))
            self.end_headers()
            return content[start:]

        def do_GET(self):
            if content := self.do_HEAD():
                fault = self.server.faults.pop(0) if self.server.faults else None
                half = content[: len(content) // 2]
                self.wfile.write(
                    {"cut": half, "damage": half.ljust(len(content))}.get(fault, content)
                )

    with _running(Handler) as server:
        server.faults = []
        yield server
