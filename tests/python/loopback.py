"""The HTTP server under each mock."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class QuietHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass


class LoopbackServer(ThreadingHTTPServer):
    """On a free port. Its handlers find their mock as `self.server.mock`."""

    request_queue_size = 256

    def __init__(self, handler, mock, clients_hang_up=False):
        super().__init__(("127.0.0.1", 0), handler)
        self.mock, self.clients_hang_up = mock, clients_hang_up
        self.host = f"127.0.0.1:{self.server_port}"

    def start(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not self.clients_hang_up:
            super().handle_error(request, client_address)
