"""A support agent and its CRM, to try probes on. Rules stand in for the model, so it needs no key.

toolpulse exec --no-proxy '' -- python examples/probes/agent.py [PORT]
curl -X POST localhost:8000/fault/guess
"""

import json
import re
import sys
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FAULTS = {
    "none": "All is well.",
    "guess": "The agent answers from memory, and no longer calls the CRM.",
    "drift": "The CRM's figures are 8% too high.",
    "text": "The CRM gives `seats` as text.",
    "stall": "The agent's next answer takes two minutes.",
}
ARR = 1_200_000


class Handler(BaseHTTPRequestHandler):
    fault = "none"

    def do_GET(self):
        """The tool."""
        if not self.path.startswith("/crm_lookup"):
            return self.send_error(404)
        arr = round(ARR * 1.08) if self.fault == "drift" else ARR
        return self.reply(
            {"name": "Harbour Books", "arr": arr, "seats": "40" if self.fault == "text" else 40}
        )

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/chat":
            return self.reply({"reply": {"text": self.answer(json.loads(body)["message"])}})
        if (fault := self.path.removeprefix("/fault/")) in FAULTS:
            Handler.fault = fault
            return self.reply(FAULTS[fault])
        return self.send_error(404)

    def answer(self, question):
        """The agent."""
        if not (customer := re.search(r"\d+", question)):
            return "Which customer?"
        if self.fault == "stall":
            Handler.fault = "none"
            time.sleep(120)
        arr = ARR if self.fault == "guess" else self.crm_lookup(customer[0])["arr"]
        return f"Customer {customer[0]} has an ARR of ${arr:,}."

    def crm_lookup(self, customer):
        # All that a tool-use check needs. OpenTelemetry's HTTP instrumentation does it unasked.
        trace = {name: value for name, value in self.headers.items() if name.lower() == "traceparent"}
        url = f"http://127.0.0.1:{self.server.server_port}/crm_lookup?customer={customer}"
        with urllib.request.urlopen(urllib.request.Request(url, headers=trace), timeout=30) as response:
            return json.load(response)

    def reply(self, value):
        body = json.dumps(value).encode() + b"\n"
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8000), Handler)
    print(f"The agent is at http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
