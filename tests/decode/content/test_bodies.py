import gzip
import json
import math
import tracemalloc
import zlib

import brotli
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from toolpulse.calls import UNKNOWN
from toolpulse.decode.content.bodies import Body, read_body
from toolpulse.decode.content.jsontext import MAX_DEPTH

LIMIT = 4 << 20
COMPRESSORS = [
    ("gzip", gzip.compress),
    ("gzip", lambda data: gzip.compress(data[:5]) + gzip.compress(data[5:]) + b"\0\0"),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("br", lambda data: brotli.compress(data, quality=2)),
    ("zstd", zstandard.compress),
    ("zstd", lambda data: zstandard.compress(data[:5]) + zstandard.compress(data[5:])),
    ("GZIP, br", lambda data: brotli.compress(gzip.compress(data), quality=2)),
]


def read(data, content_type="application/json", encoding=""):
    return read_body(data, {"content-type": content_type, "content-encoding": encoding}, LIMIT)


@pytest.mark.parametrize(
    ("data", "content_type", "value"),
    [
        (b'{"a": [1, null]}', "application/json", {"a": [1, None]}),
        (b'\xef\xbb\xbf {"a": 1}', "text/html", {"a": 1}),
        (b"null", "application/problem+json", None),
        (b"42", "text/plain", "42"),
        (b"", "application/json", ""),
        (b'{"a": [1,', "application/json", '{"a": [1,'),
        (b"<html>down</html>", "application/json", "<html>down</html>"),
        (b'{"n": 123456789012345678901234567890}', "", {"n": 123456789012345678901234567890}),
        (b'{"\\ud800": "\\udc00 \\ud83d\\ude00"}', "", {"\ufffd": "\ufffd 😀"}),
        (b'["caf\xe9"]', "application/json; charset=ISO-8859-1", ["café"]),
        ('["é"]'.encode("utf-16"), "application/json; charset=utf-16", ["é"]),
        (b"[1]", "application/json; charset=utf-99", [1]),
        (b'{"a":1}\r\n\n{"a":2}\n', "application/x-ndjson", [{"a": 1}, {"a": 2}]),
        (b"a=1&b=x+y&a=2&c=", "application/x-www-form-urlencoded", {"a": "1,2", "b": "x y", "c": ""}),
        (b'{"a": 1}', "application/x-www-form-urlencoded", {"a": 1}),
    ],
)
def test_values(data, content_type, value):
    assert read(data, content_type) == Body(value)


def test_pythons_nan_loads():
    assert math.isnan(read(b"[NaN]").value[0])


def test_a_multipart_form_keeps_fields_and_only_a_checksum_of_files():
    data = (
        b'--B\r\nContent-Disposition: form-data; name="lang"\r\n\r\nen\r\n'
        b'--B\r\nContent-Disposition: form-data; name="doc"; filename="a.png"\r\n\r\n\x89PNG\r\n--B--\r\n'
    )
    form = read(data, "multipart/form-data; boundary=B").value
    assert form["lang"] == "en"
    assert form["doc"].startswith("file ")
    assert "PNG" not in form["doc"]


@pytest.mark.parametrize(("encoding", "compress"), COMPRESSORS)
def test_compressed_bodies(encoding, compress):
    value = {"text": "ab" * 1_200_000}
    assert read(compress(json.dumps(value).encode()), encoding=encoding) == Body(value)


@pytest.mark.parametrize(("encoding", "compress"), [COMPRESSORS[index] for index in (0, 4, 5)])
def test_a_bomb_is_refused_without_being_held(encoding, compress):
    bomb = compress(bytes(150 << 20))
    tracemalloc.start()
    try:
        assert read(bomb, encoding=encoding) == Body(UNKNOWN, "too_large")
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("data", "content_type", "encoding", "reason"),
    [
        (b"%PDF-1.7", "application/pdf", "", "binary"),
        (bytes(range(256)), "application/json", "", "binary"),
        (b"not gzip at all", "application/json", "gzip", "undecodable"),
        (b"{}", "application/json", "gzip," * 9, "undecodable"),
        (b" " * (LIMIT + 1), "text/plain", "", "too_large"),
        (b"[" * (MAX_DEPTH + 1) + b"]" * (MAX_DEPTH + 1), "", "", "too_deep"),
        (b'{"]":' * 100_000 + b"1" + b"}" * 100_000, "", "", "too_deep"),
    ],
    ids=range(7),
)
def test_skipped_bodies(data, content_type, encoding, reason):
    assert read(data, content_type, encoding) == Body(UNKNOWN, reason)


def test_the_deepest_body_allowed_and_brackets_in_strings_are_read():
    assert read(b"[" * MAX_DEPTH + b"]" * MAX_DEPTH).skipped is None
    assert read(json.dumps(["[" * 500]).encode()) == Body(["[" * 500])


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.binary(max_size=40) | st.text('[]{}",:\\ud80 1', max_size=20).map(str.encode),
    st.sampled_from(["", "application/json", "text/plain; charset=utf-7", "multipart/form-data; boundary=a"]),
    st.sampled_from(["", "", "gzip", "deflate", "br", "zstd"]),
)
def test_any_bytes_give_a_storable_value_or_a_reason(data, content_type, encoding):
    body = read(data, content_type, encoding)
    assert body.skipped or json.dumps(body.value, ensure_ascii=False).encode()
