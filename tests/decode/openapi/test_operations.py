import json

import pytest

from tests.support.comparing import Workshop
from tests.support.exchanges import decode_one, exchange
from tests.support.upstream import Upstream
from toolpulse.errors import ToolPulseError

SPEC = """
openapi: 3.0.3
servers: [{url: "https://{region}.example/{version}", variables: {version: {default: v1}}}]
paths:
  /users/{name}:
    get:
      operationId: getUser
      responses:
        200: {$ref: "#/components/responses/User"}
        202: {content: {application/json: {schema: {required: [job]}}}}
        default: {content: {application/json: {schema: {required: [message]}}}}
  /users/me:
    get: {responses: {2XX: {$ref: "#/components/responses/User"}}}
  /reports/{id}.json:
    get:
      operationId: getReport
      responses: {200: {content: {text/csv: {}, application/json: {schema: {type: array}}}}}
components:
  responses:
    User: {content: {application/json; charset=utf-8: {schema: {$ref: "#/components/schemas/User"}}}}
  schemas:
    User:
      required: [id, password]
      properties:
        id: {type: integer, minimum: 0, exclusiveMinimum: true, required: true}
        password: {type: string, writeOnly: true}
        country: {type: string, enum: [NO, 2024-06-01], nullable: true}
        price: {type: number, multipleOf: 0.01}
        boss: {nullable: true, allOf: [{$ref: "#/components/schemas/User"}]}
        pet: {oneOf: [{type: object}, {properties: {barks: {type: boolean}}}]}
"""
HTML = {"response_headers": {"content-type": "text/html"}}


@pytest.fixture
def spec(tmp_path):
    (tmp_path / "api.yaml").write_bytes(SPEC.replace("\n", "\r\n").encode("utf-8-sig"))
    return tmp_path / "api.yaml"


def called(file, path, response=b"{}", rule=None, **meta):
    api = {"host": "api.example", "file": file} | (rule or {})
    return decode_one(exchange(f"https://api.example{path}", response, **meta), decode={"openapi": [api]})


def broken(call):
    return [(breach.field, breach.rule) for breach in call.breaches]


@pytest.mark.parametrize(
    ("path", "rule", "name"),
    [
        ("/v1/users/ada/", {}, "api.example/getUser"),
        ("/v1/users/me", {}, "GET api.example/v1/users/me"),
        ("/v1/reports/may.json", {"name": "crm", "host": "*.example"}, "crm/getReport"),
        ("/gate/users/ada", {"base_path": "/gate"}, "api.example/getUser"),
        ("/users/ada", {}, "GET api.example/users/ada"),
        ("/v1/users/ada", {"host": "other.example"}, "GET api.example/v1/users/ada"),
    ],
)
def test_operations_name_the_tools(spec, path, rule, name):
    assert called(spec, path, rule=rule).tool == name


@pytest.mark.parametrize(
    ("response", "meta", "expected"),
    [
        ({"id": 1, "country": "NO", "price": 19.99, "boss": None, "pet": {}, "new": 1}, {}, []),
        ({"id": 1, "country": None, "boss": {"id": 2, "country": "2024-06-01"}}, {}, []),
        ({"id": 1, "boss": {"id": "2"}}, {}, [("boss.id", "type integer")]),
        ({"id": 0, "country": "SE"}, {}, [("id", "exclusiveMinimum 0"), ("country", "enum")]),
        ({}, {}, [("id", "required")]),
        ({"id": "x"}, {"tool": "mine"}, [("id", "type integer")]),
        (b"<html>Sign in</html>", HTML, [(None, "type JSON")]),
        ({}, {"status": 202}, [("job", "required")]),
        ({}, {"status": 206}, []),
        ({}, {"status": 404}, []),
    ],
)
def test_an_answer_meets_the_schema_of_its_status(spec, response, meta, expected):
    assert broken(called(spec, "/v1/users/ada", response, **meta)) == expected


def test_another_declared_media_type_is_not_held_to_the_json_schema(spec):
    csv = {"response_headers": {"content-type": "text/csv"}}
    assert broken(called(spec, "/v1/reports/1.json", b"a,b", **csv)) == []
    assert broken(called(spec, "/v1/reports/1.json", b"<html>", **HTML)) == [(None, "type array")]


def written(folder, schema, version="3.1.0"):
    answer = {"200": {"content": {"application/json": {"schema": schema}}}}
    (folder / "api.json").write_text(
        json.dumps({"openapi": version, "paths": {"/a": {"get": {"responses": answer}}}})
    )
    return folder / "api.json"


def test_3_1_and_a_reference_that_is_never_fetched(tmp_path):
    with Upstream() as server:
        maybe = {"anyOf": [{"properties": {"n": {"const": 1}}}, {"type": "null"}]}
        file = written(tmp_path, {"properties": {"far": {"$ref": f"{server.url}/s.json"}, "near": maybe}})
        assert broken(called(file, "/a", {"far": 1, "near": {"n": 2}})) == [("near.n", "const")]
        with pytest.raises(ToolPulseError, match=r"constrains nothing.*never fetched"):
            called(written(tmp_path, {"$ref": f"{server.url}/s.json"}), "/a")
        assert server.calls == []


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('swagger: "2.0"', "Swagger 2.0"),
        ("[1]", "no OpenAPI"),
        ("a: [", "not readable"),
        ("openapi: 3.1.0\npaths: [7]", "constrains nothing"),
        (
            SPEC.replace("{type: array}", "&s {items: *s}"),
            "itself",
        ),
    ],
)
def test_a_bad_file_is_refused(tmp_path, content, words):
    (tmp_path / "api.yaml").write_text(content)
    with pytest.raises(ToolPulseError, match=words):
        called(tmp_path / "api.yaml", "/a")


def test_the_first_bad_call_pages_and_fails_a_check(spec, tmp_path):
    shop, config = Workshop(tmp_path), ["--config", tmp_path / "toolpulse.toml"]
    config[1].write_text('[[decode.openapi]]\nhost = "api.example"\nfile = "api.yaml"')
    assert "3 operations, 3 with a contract" in shop.run("config", "check", *config)[1]
    entry = {"time": 1780000000, "url": "https://api.example/v1/users/ada", "response": {"id": 1}}
    assert shop.run("check", shop.calls(entry, entry | {"tool": "mine"}), *config)[0] == 0
    masked = {"response": {"id": 1, "country": "ghi"}, "masked": {"response": ["country"]}}
    assert shop.run("check", shop.calls(entry | masked), *config)[0] == 0
    calls = shop.calls(entry | {"response": "<html>Sign in</html>"})
    assert shop.run("check", calls, *config)[0] == 1
    [incident] = json.loads(shop.run("replay", calls, *config, "--json")[1])["incidents"]
    assert (incident["tool"], incident["severity"]) == ("api.example/getUser", "page")
