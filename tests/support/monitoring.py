"""Real Prometheus and Alertmanager on loopback, with the files from deploy/.

Only addresses, the paths of secrets and the intervals are changed.
"""

import re
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import yaml

from tests.support.programs import ROOT, require
from tests.support.service import clean_environment
from tests.support.waiting import wait_for
from toolpulse.demo.pagerduty import ROUTING_KEY

DEPLOY = ROOT / "deploy"
SCRAPE_TOKEN = "scrape-0123456789abcdef"
PATIENCE_SECONDS = 90


@contextmanager
def alertmanager(folder, pagerduty):
    """A client of an Alertmanager that pages the stand-in."""
    config = yaml.safe_load((DEPLOY / "alertmanager/alertmanager.yml").read_text())
    config["global"] = {"pagerduty_url": pagerduty.url}
    config["route"]["group_interval"] = "1s"
    [receiver] = (each for entry in config["receivers"] for each in entry.get("pagerduty_configs", []))
    receiver |= {"url": pagerduty.url, "routing_key_file": _written(folder / "pagerduty_key", ROUTING_KEY)}
    command = [
        require("alertmanager", or_named="prometheus-alertmanager"),
        f"--config.file={_written(folder / 'alertmanager.yml', yaml.safe_dump(config))}",
        f"--storage.path={folder / 'alertmanager'}",
        "--cluster.listen-address=",
    ]
    with _server(command, folder / "alertmanager.log") as client:
        yield client


@contextmanager
def prometheus(folder, toolpulse_url, alertmanager_url):
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    [job], [manager] = config["scrape_configs"], config["alerting"]["alertmanagers"]
    job["static_configs"] = [{"targets": [urlsplit(str(toolpulse_url)).netloc]}]
    job["authorization"]["credentials_file"] = _written(folder / "scrape_token", SCRAPE_TOKEN)
    manager["static_configs"] = [{"targets": [urlsplit(str(alertmanager_url)).netloc]}]
    command = [
        require("prometheus"),
        f"--config.file={_written(folder / 'prometheus.yml', yaml.safe_dump(config))}",
        f"--storage.tsdb.path={folder / 'prometheus'}",
        "--rules.alert.resend-delay=1s",
    ]
    with _server(command, folder / "prometheus.log") as client:
        yield client


def query(client, expression):
    answer = client.get("/api/v1/query", params={"query": expression}).json()
    assert answer["status"] == "success", (expression, answer)
    return answer["data"]["result"]


def _written(path, text):
    path.write_text(text)
    return str(path)


@contextmanager
def _server(command, log):
    with log.open("w") as output:
        listening = [*command, "--web.listen-address=127.0.0.1:0"]
        process = subprocess.Popen(listening, stdout=output, stderr=output, env=clean_environment())

    def address():
        assert process.poll() is None, log.read_text()
        return re.search(r"Listening on.*address=(127\.0\.0\.1:\d+)\s", log.read_text())

    try:
        url = f"http://{wait_for(address, PATIENCE_SECONDS)[1]}"
        with httpx.Client(base_url=url, trust_env=False, timeout=30) as client:
            wait_for(lambda: client.get("/-/ready").is_success, PATIENCE_SECONDS)
            yield client
    finally:
        process.kill()
        process.wait()
