"""An API that knows nothing of Idempotency-Key: every POST /charges charges again."""

import json
import os
from http.server import BaseHTTPRequestHandler, HTTPServer

charges = []


class Charges(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, charges)

    def do_POST(self):
        try:
            amount = int(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["amount"])
        except (KeyError, TypeError, ValueError):
            return self.reply(422, {"error": 'send {"amount": N}, in cents'})
        charges.append({"id": len(charges) + 1, "amount": amount})
        if amount == 13:
            return  # Charged, but the connection closes with no answer, as in a crash.
        self.reply(201, charges[-1])

    def reply(self, status, value):
        body = json.dumps(value).encode() + b"\n"
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


host, port = os.environ.get("API", "127.0.0.1:3000").rsplit(":", 1)
HTTPServer((host, int(port)), Charges).serve_forever()
