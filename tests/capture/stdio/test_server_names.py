import pytest

from toolpulse.capture.stdio.server_names import server_name


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (
            "npx -y @modelcontextprotocol/server-filesystem@1.2.0 /home",
            "@modelcontextprotocol/server-filesystem",
        ),
        ("uvx mcp-server-git==0.6 --repository .", "mcp-server-git"),
        ("uvx --from git+https://host.example/tides.git tides", "tides"),
        ("uv --directory /srv/x run tides.py", "tides"),
        ("/srv/.venv/bin/python3.12 -u -m tides.server", "tides.server"),
        ("python /srv/tides/src/server.py", "tides"),
        ("python server.py", "server"),
        ("node /srv/tides/dist/index.js", "tides"),
        ("docker run -i --rm -e TOKEN=hunter2 -v /a:/b ghcr.io/acme/tides:1.4", "ghcr.io/acme/tides"),
        ("java -Xmx1g -jar /opt/tides-1.4.2.jar", "tides"),
        ("env TOKEN=hunter2 /usr/bin/tides-mcp --key hunter2", "tides-mcp"),
        ("python -c print(1)", "python"),
    ],
)
def test_a_name_holds_no_version_and_no_setting(command, name):
    assert server_name(command.split()) == name
