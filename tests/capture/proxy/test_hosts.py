import pytest

from toolpulse.capture.proxy.hosts import HostList, Treatment, Treatments
from toolpulse.config.proxy import ProxySettings


@pytest.mark.parametrize(
    ("pattern", "host", "expected"),
    [
        ("api.example.com", "API.Example.com.", True),
        ("api.example.com", "api.example.com.other.test", False),
        ("*.example.com", "a.b.example.com", True),
        ("*.example.com", "badexample.com", False),
        ("example.com:443", "example.com", True),
        ("example.com:8443", "example.com", False),
        ("10.0.0.0/8", "10.1.2.3", True),
        ("10.0.0.0/8", "10.example.com", False),
        ("::1", "0::1", True),
    ],
)
def test_patterns(pattern, host, expected):
    assert HostList([pattern]).has(host, 443) is expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, Treatment.PASS_THROUGH),
        ({"pass_through_hosts": ["bank.example"]}, Treatment.PASS_THROUGH),
        ({"pass_through_defaults": False}, Treatment.TOOL),
        ({"model_hosts": ["api.openai.com"]}, Treatment.MODEL_API),
        ({"model_hosts": ["*.openai.com"], "pass_through_hosts": ["api.openai.com"]}, Treatment.PASS_THROUGH),
    ],
)
def test_a_model_provider_is_opened_only_on_request(settings, expected):
    assert Treatments(ProxySettings(**settings)).of("api.openai.com", 443) is expected


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("eu.api.openai.com", Treatment.PASS_THROUGH),
        ("jp.api.openai.com", Treatment.PASS_THROUGH),
        ("bedrock-mantle.eu-west-1.api.aws", Treatment.PASS_THROUGH),
        ("bedrock-runtime-fips.us-east-1.amazonaws.com", Treatment.PASS_THROUGH),
        ("bedrock-runtime.cn-north-1.amazonaws.com.cn", Treatment.PASS_THROUGH),
        ("vpce-1a.bedrock-runtime.us-east-1.vpce.amazonaws.com", Treatment.PASS_THROUGH),
        ("europe-west4-aiplatform.googleapis.com", Treatment.PASS_THROUGH),
        ("aiplatform.eu.rep.googleapis.com", Treatment.PASS_THROUGH),
        ("team.openai.azure.us", Treatment.PASS_THROUGH),
        ("eu-west-1.api.x.ai", Treatment.PASS_THROUGH),
        ("eu.api.openai.com.shop.example", Treatment.TOOL),
        ("lambda.eu-west-1.api.aws", Treatment.TOOL),
        ("maps.googleapis.com", Treatment.TOOL),
    ],
)
def test_a_model_providers_regional_hosts_are_passed_through_too(host, expected):
    assert Treatments(ProxySettings()).of(host, 443) is expected
