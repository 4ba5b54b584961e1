"""A stand-in for your webhook, which prints the body of a POST, and all of a PUT or DELETE.

python3 examples/receiver.py        answers 200
python3 examples/receiver.py 400    answers with that status
"""

import contextlib
import sys
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer

STATUS = int(sys.argv[1]) if len(sys.argv) > 1 else 200


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        print(self.answer(), flush=True)

    def do_PUT(self):
        print(f"{self.command} {self.path} {self.answer()}".rstrip(), flush=True)

    do_DELETE = do_PUT

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response_only(STATUS)
        self.send_header("Content-Length", "0")
        self.send_header("Connection", "close")
        self.end_headers()
        return body.decode().rstrip()


# HTTPServer would look up a name for the address, which is slow on some machines.
TCPServer.allow_reuse_address = True
server = TCPServer(("127.0.0.1", 8099), Receiver)
print("listening on 127.0.0.1:8099", file=sys.stderr)
with contextlib.suppress(KeyboardInterrupt):
    server.serve_forever()
