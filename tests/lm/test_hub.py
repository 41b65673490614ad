"""Download from a hub of our own on the loopback address, which hangs up in the middle of a file."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import tiny

COMMIT = "a" * 40
FIND = """
import time
from unlearnscope.errors import UserError
from unlearnscope.lm.source import find_model
time.sleep = lambda _: None  # between the hub's own retries
try:
    print(find_model("owner/model").fingerprint())
except UserError as error:
    print(error)
"""


def test_a_download_that_breaks_gets_a_message_and_can_be_run_again(tmp_path):
    files = {path.name: path.read_bytes() for path in tiny.save(tmp_path / "model").iterdir()}
    broken = {"model.safetensors"}

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            name = self.path.rpartition("/")[2]
            listing = {"id": "owner/model", "sha": COMMIT, "siblings": [{"rfilename": one} for one in files]}
            if "/tree/" in self.path:
                listing = [
                    {"type": "file", "path": one, "size": len(held), "oid": hashlib.sha1(held).hexdigest()}
                    for one, held in files.items()
                ]
            body = files.get(name) or json.dumps(listing).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha1(body).hexdigest())
            self.end_headers()
            return body[:1000] if name in broken else body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        own = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path / "cache")}
        own |= {"HF_HUB_DISABLE_TELEMETRY": "1", "NO_PROXY": "127.0.0.1"}
        variables = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | own

        def find():
            return subprocess.check_output([sys.executable, "-c", FIND], env=variables, text=True)

        assert "could not be downloaded" in find()
        broken.clear()
        assert len(find().strip()) == 64
        server.shutdown()
