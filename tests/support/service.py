"""Starts the real `toolpulse run` on free ports.

with Run(tmp_path, config="[store]\\nretention_days = 1") as run, run.client() as client:
    client.get(tool.url)
    httpx.get(f"{run.web_url}/metrics", trust_env=False)

`ProxyOnly` has no monitor, so that a test can read the spool itself.
"""

import os
import re
import signal
import ssl
import subprocess
import sys
from urllib.parse import urlsplit

import httpx

from tests.support.waiting import wait_for
from toolpulse.capture.proxy_setup.address import running_proxy
from toolpulse.config.spool import SpoolSettings
from toolpulse.spool.reader import SpoolReader

TOOLPULSE = [sys.executable, "-m", "toolpulse"]
_PROXY_ONLY = """
import pathlib, sys
from toolpulse.config import load_settings
from toolpulse.service.run import run_proxy
settings = load_settings(pathlib.Path(sys.argv[1]), data_dir=sys.argv[2], proxy={"port": 0})
run_proxy(settings, [], lambda address: print("ToolPulse is running", flush=True))
"""


def clean_environment(**more):
    """Without this machine's own proxy, roots and ToolPulse settings."""
    unwanted = re.compile(r"_proxy$|^toolpulse_|ca_bundle|ca_certs|cainfo|^ssl_cert|ssl_roots", re.IGNORECASE)
    return {name: value for name, value in os.environ.items() if not unwanted.search(name)} | more


def toolpulse(*arguments, env=None, cwd=None):
    """Runs a command to its end."""
    command = [*TOOLPULSE, *map(str, arguments)]
    environment = clean_environment(**(env or {}))
    return subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True, timeout=90)


class Run:
    """`config` is TOML, and `arguments` are further flags. The data goes in `folder / "data"`."""

    def __init__(self, folder, *arguments, config="", env=None):
        folder.mkdir(exist_ok=True)
        self.data_dir = folder / "data"
        self.config = folder / "toolpulse.toml"
        self.config.write_text(config)
        self._log = folder / "run.log"
        self._reader = None
        self._records = []
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*self._command(), *map(str, arguments)],
                env=clean_environment(**(env or {})),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def __enter__(self):
        try:
            wait_for(lambda: self._started() or self.process.poll() is not None, 90)
            address = running_proxy(self.data_dir)
            assert address, self.output
        except BaseException:
            self.stop()
            raise
        self.proxy_url, self.web_url, self.ca_file = address.url, address.web_url, address.ca_certificate
        self.proxy_port = urlsplit(address.url).port
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def output(self):
        return self._log.read_text()

    def client(self, **options):
        """Goes through the proxy, and trusts only its CA."""
        options.setdefault("verify", ssl.create_default_context(cafile=self.ca_file))
        return httpx.Client(**{"proxy": self.proxy_url, "trust_env": False, "timeout": 30, **options})

    def stop(self):
        """Returns the exit status."""
        self.process.send_signal(signal.SIGINT)
        try:
            return self.process.wait(30)
        finally:
            self.process.kill()

    def _started(self):
        return "ToolPulse is running" in self.output

    def _command(self):
        ports = ["--proxy-port", "0", "--port", "0"]
        return [*TOOLPULSE, "run", *ports, "--data-dir", self.data_dir, "--config", self.config]


class ProxyOnly(Run):
    def records(self):
        """All that the spool has held so far."""
        self._reader = self._reader or SpoolReader(self.data_dir / "spool", {}, SpoolSettings())
        self._records += self._reader.read(2**30)
        return self._records

    def recorded(self, url, count=1):
        """Waits for that many `http` records whose URL starts so."""

        def matching():
            found = [record for record in self.records() if record.meta.get("url", "").startswith(url)]
            return found if len(found) >= count else None

        return wait_for(matching)

    def _command(self):
        return [sys.executable, "-c", _PROXY_ONLY, self.config, self.data_dir]
