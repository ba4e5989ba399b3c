"""Tells a crawler's fetches of arbitrary sites from calls to tools. docs/naming.md has the rules."""

import zlib
from typing import Any, Final

import msgspec

from toolpulse.calls import UNKNOWN
from toolpulse.decode.recent import Recent

CRAWL_SITES: Final = 12  # that gave a page or two and nothing else
CRAWL_PAGES: Final = 50  # that were fetched once, on any number of sites
HOST_ANSWERS: Final = 3  # of data that is not JSON, such as CSV, before the host counts as a tool's
PAGE_VISITS: Final = 10  # before a page is a tool of its own
REMEMBERED: Final = 2000  # hosts, and as many pages


class _Saved(msgspec.Struct, omit_defaults=True):
    is_crawling: bool = False
    hosts: dict[str, int] = {}  # how many answers with data each gave, by checksum
    pages: dict[str, int] = {}  # how many visits each had


class Crawl:
    def __init__(self, saved: Any) -> None:
        state = msgspec.convert(saved or {}, _Saved)
        self._is_crawling = state.is_crawling
        self._hosts: Recent[int] = Recent(REMEMBERED, state.hosts.items())
        self._pages: Recent[int] = Recent(REMEMBERED, state.pages.items())

    def is_stray_fetch(self, host: str, name: str, succeeded: bool, is_html: bool, answer: Any) -> bool:
        """Takes in a GET that would make a new tool of this name, and says whether it should not."""
        host, is_page = _checksum(host), succeeded and (is_html or answer is UNKNOWN)
        answers = self._hosts.get(host) or 0
        if succeeded and not is_page:
            answers = min(answers + 1, HOST_ANSWERS)
        if succeeded or answers:
            self._hosts.put(host, answers)
        if answers == HOST_ANSWERS and not (is_page and is_html):
            return False
        visits = min((self._pages.get(_checksum(name)) or 0) + 1, PAGE_VISITS)
        self._pages.put(_checksum(name), visits)
        is_stray = self._is_crawling and visits < PAGE_VISITS
        self._is_crawling = self._is_crawling or (succeeded and self._looks_like_a_crawl())
        return is_stray

    def note_api(self, host: str) -> None:
        """The host serves a tool, as an answer in JSON shows."""
        if self._hosts.get(key := _checksum(host)) != HOST_ANSWERS:
            self._hosts.put(key, HOST_ANSWERS)

    def note_return(self, host: str, name: str) -> None:
        """A tool that has its name was called again, so it was no one-off."""
        if not self._is_crawling and self._pages.pop(_checksum(name)):
            self.note_api(host)

    def dump(self) -> Any:
        state = _Saved(self._is_crawling, dict(self._hosts.items()), dict(self._pages.items()))
        return msgspec.to_builtins(state) or None

    def _looks_like_a_crawl(self) -> bool:
        sites = sum(answers < HOST_ANSWERS for _, answers in self._hosts.items())
        return sites >= CRAWL_SITES or sum(visits == 1 for _, visits in self._pages.items()) >= CRAWL_PAGES


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):x}"
