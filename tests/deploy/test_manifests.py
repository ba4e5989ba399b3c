"""Compose, kustomize and systemd files pass their own programs, and ToolPulse understands them."""

import json
import re
import stat
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.monitoring import DEPLOY
from tests.support.programs import ROOT, require
from tests.support.service import clean_environment, toolpulse
from tests.support.shipping import TOKEN as INGEST_TOKEN
from tests.support.shipping import Capture, receiver, spooled
from tests.support.upstream import Upstream
from toolpulse.capture.proxy_setup.variables import CA_VARIABLES, PROXY_VARIABLES
from toolpulse.capture.ship.target import Target
from toolpulse.config import Settings

TOKEN = "0123456789abcdef0123456789abcdef"
PROXY_PORT = str(Settings().proxy.port)
DOCKERFILE = (DEPLOY / "docker/Dockerfile").read_text()


def run(program, *arguments, **env):
    command = [require(program), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=clean_environment(**env))


def checked_settings(tmp_path, variables):
    done = toolpulse("config", "check", "--json", env=variables, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)
    assert [warning for warning in summary["warnings"] if "ignored" in warning] == []
    return summary


def test_compose(tmp_path):
    example = DEPLOY / "docker/.env.example"
    command = ["docker-compose", "--env-file", example, "-f", DEPLOY / "docker/compose.yml", "config"]
    assert "set it in .env" in run(*command).stderr
    done = run(
        *command, "--format", "json", **dict.fromkeys(re.findall(r"(?m)^\w+", example.read_text()), TOKEN)
    )
    assert done.returncode == 0, done.stderr
    services = json.loads(done.stdout)["services"]
    assert checked_settings(tmp_path, services["toolpulse"]["environment"])["channels"] == ["alertmanager"]
    for service in services.values():
        assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
        assert all(
            Path(volume["source"]).exists() for volume in service["volumes"] if volume["type"] == "bind"
        )


def test_the_dockerfile_copies_what_exists_and_is_not_ignored():
    sources = [
        source for line in re.findall(r"(?m)^COPY (?!--)(.+)", DOCKERFILE) for source in line.split()[:-1]
    ]
    kept = re.findall(r"(?m)^!(.+)", (DEPLOY / "docker/Dockerfile.dockerignore").read_text())
    assert sources == kept
    assert all((ROOT / source).exists() for source in sources)


def test_systemd(tmp_path):
    unit = (DEPLOY / "systemd/toolpulse.service").read_text()
    file = tmp_path / "toolpulse.service"
    file.write_text(unit.replace("/opt/toolpulse/bin", str(Path(sys.executable).parent)))
    done = run("systemd-analyze", "verify", file)
    assert (done.returncode, [line for line in done.stderr.splitlines() if "toolpulse" in line]) == (0, [])


@pytest.fixture(scope="module")
def cluster():
    done = run("kustomize", "build", DEPLOY / "kubernetes")
    assert (done.returncode, done.stderr) == (0, "")
    return {resource["kind"]: resource for resource in yaml.safe_load_all(done.stdout)}


def pod(resource):
    return resource["spec"]["template"]["spec"]


def test_the_monitor_in_kubernetes(cluster, tmp_path):
    (tmp_path / "toolpulse.toml").write_text(cluster["ConfigMap"]["data"]["toolpulse.toml"])
    checked_settings(tmp_path, {"TOOLPULSE_WEB__TOKENS__INGEST": TOKEN})
    [monitor] = pod(cluster["StatefulSet"])["containers"]
    assert monitor["ports"][0]["containerPort"] == Settings().web.port
    assert cluster["Service"]["spec"]["selector"] == cluster["StatefulSet"]["spec"]["selector"]["matchLabels"]
    assert toolpulse(*monitor["args"], "--help").returncode == 0


def test_the_sidecar_starts_before_the_agent_and_gives_it_what_exec_would(cluster):
    agent_pod = pod(cluster["Deployment"])
    (sidecar, trust), [agent] = agent_pod["initContainers"], agent_pod["containers"]
    assert (sidecar["restartPolicy"], "startupProbe" in sidecar, "restartPolicy" in trust) == (
        "Always",
        True,
        False,
    )
    variables = {entry["name"]: entry["value"] for entry in agent["env"]}
    assert {variables[name] for name in PROXY_VARIABLES} == {f"http://127.0.0.1:{PROXY_PORT}"}
    assert {variables[name] for name in CA_VARIABLES} == {
        f"{agent['volumeMounts'][0]['mountPath']}/bundle.pem"
    }
    assert [mount["name"] for mount in agent["volumeMounts"]] == ["toolpulse-trust"]


def test_the_sidecar_with_its_probes_and_trust_step_ships_to_a_real_monitor(cluster, tmp_path):
    sidecar, trust = pod(cluster["Deployment"])["initContainers"]
    probe = sidecar["livenessProbe"]["exec"]["command"]
    assert (
        probe
        == sidecar["startupProbe"]["exec"]["command"]
        == json.loads(re.search(r"  CMD (.+)", DOCKERFILE)[1])
    )
    # The Secret's keys are the monitor's variables.
    secret = {"TOOLPULSE_WEB__TOKENS__INGEST": INGEST_TOKEN}
    env = {e["name"]: e.get("value") or secret[e["valueFrom"]["secretKeyRef"]["key"]] for e in sidecar["env"]}
    *arguments, url = sidecar["args"]
    target, service = Target.from_variables(url, env), cluster["Service"]
    assert (target.host, target.port) == (service["metadata"]["name"], service["spec"]["ports"][0]["port"])
    with (
        Upstream() as tool,
        receiver(tmp_path / "monitor") as monitor,
        Capture(tmp_path, *arguments, monitor.base_url, env=env) as proxy,
    ):
        command = [sys.executable, "-c", probe[2].replace(PROXY_PORT, str(proxy.proxy_port))]
        assert subprocess.run(command).returncode == 0
        arguments = [argument.replace("/trust", str(tmp_path)) for argument in trust["args"]]
        assert toolpulse(*arguments, env={"TOOLPULSE_DATA_DIR": str(proxy.data_dir)}).returncode == 0
        with proxy.client() as agent:
            assert agent.get(f"{tool.url}/last").json() == {"ok": True}
        proxy.process.terminate()
        assert proxy.process.wait(60) == 0
    assert [each.meta["url"] for each in spooled(tmp_path / "monitor")[0]] == [f"{tool.url}/last"]
    assert "toolpulse:" not in proxy.output
    assert subprocess.run(command, capture_output=True).returncode == 1
    bundle = tmp_path / "bundle.pem"
    assert Path(proxy.ca_file).read_text() in bundle.read_text()
    assert "PRIVATE" not in bundle.read_text()
    assert bundle.stat().st_mode & stat.S_IROTH


def test_the_fleet_in_compose(tmp_path):
    example = DEPLOY / "fleet/.env.example"
    filled = dict.fromkeys(re.findall(r"(?m)^\w+", example.read_text()), f"t{TOKEN[1:]}")
    done = run("docker-compose", "-f", DEPLOY / "fleet/compose.yml", "config", "--format", "json", **filled)
    assert done.returncode == 0, done.stderr
    services = json.loads(done.stdout)["services"]
    assert checked_settings(tmp_path, services["monitor-1"]["environment"])["channels"] == ["pagerduty"]
    checked_settings(tmp_path, services["proxy"]["environment"])
    servers = json.loads(services["proxy"]["environment"]["TOOLPULSE_FLEET__SERVERS"])
    assert servers == [
        f"nats://{services[f'nats-{n}']['networks']['default']['aliases'][0]}:4222" for n in range(3)
    ]
    done = run(
        "nats-server", "-t", "--config", DEPLOY / "fleet/nats.conf", **services["nats-0"]["environment"]
    )
    assert done.returncode == 0, done.stderr


def test_the_fleet_in_kubernetes(tmp_path):
    done = run("kustomize", "build", DEPLOY / "fleet")
    assert (done.returncode, done.stderr) == (0, "")
    found = {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(done.stdout)}
    [agent] = (resource for (kind, _), resource in found.items() if kind == "Deployment")
    sidecar, [monitor] = pod(agent)["initContainers"][0], pod(found["StatefulSet", "toolpulse"])["containers"]
    assert (sidecar["args"], sidecar["envFrom"]) == (["capture"], monitor["envFrom"][1:])
    assert [found["StatefulSet", name]["spec"]["replicas"] for name in ("toolpulse", "nats")] == [2, 3]
    shared = found["ConfigMap", sidecar["envFrom"][0]["configMapRef"]["name"]]["data"]
    secrets = dict.fromkeys(("TOOLPULSE_FLEET__PASSWORD", "TOOLPULSE_FLEET__MASK_KEY"), TOKEN)
    checked_settings(tmp_path, shared | secrets)
