"""Lists of hosts, and what the proxy does with each host."""

import enum
import fnmatch
import functools
import ipaddress
from collections.abc import Iterable

from toolpulse.config.proxy import CREDENTIAL_SERVICES, MODEL_PROVIDERS, ProxySettings

_REMEMBERED_HOSTS = 4096


class HostList:
    def __init__(self, patterns: Iterable[str]) -> None:
        self._networks = []
        self._names = []
        for pattern in patterns:
            try:
                self._networks.append(ipaddress.ip_network(pattern, strict=False))
            except ValueError:
                name, _, port = pattern.partition(":")
                self._names.append((name.removesuffix("."), int(port) if port else None))
        self.has = functools.lru_cache(_REMEMBERED_HOSTS)(self._has)

    def _has(self, host: str, port: int) -> bool:
        host = host.lower().removesuffix(".")
        if any(fnmatch.fnmatchcase(host, name) and only in (None, port) for name, only in self._names):
            return True
        try:
            address = ipaddress.ip_address(host)
        except ValueError:
            return False
        return any(address in network for network in self._networks)


class Treatment(enum.Enum):
    TOOL = enum.auto()
    MODEL_API = enum.auto()
    PASS_THROUGH = enum.auto()


class Treatments:
    """The user's own pass-through list wins over `model_hosts`, which wins over the default list."""

    def __init__(self, settings: ProxySettings) -> None:
        defaults = MODEL_PROVIDERS + CREDENTIAL_SERVICES if settings.pass_through_defaults else ()
        self._rules = [
            (HostList(settings.pass_through_hosts), Treatment.PASS_THROUGH),
            (HostList(settings.model_hosts), Treatment.MODEL_API),
            (HostList(defaults), Treatment.PASS_THROUGH),
        ]

    def of(self, host: str, port: int) -> Treatment:
        for hosts, treatment in self._rules:
            if hosts.has(host, port):
                return treatment
        return Treatment.TOOL
