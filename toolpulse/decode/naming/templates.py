"""Learns which segments of a host's paths are values, so that `/users/alice` becomes `/users/{id}`.

Each host has a tree of the paths seen. A position folds once enough of its values have answered alike,
since fixed endpoints each answer in their own way. docs/naming.md has the rules.
"""

import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, Final

import msgspec

from toolpulse.calls import UNKNOWN

VARIABLE: Final = "{id}"

ALIKE_IN_COLLECTION: Final = 8  # after a plural, as in /users/alice
ALIKE_RECORDS: Final = 24  # as in /weather/oslo, if the answers have MIN_RECORD_KEYS keys
MIN_RECORD_KEYS: Final = 3
ALIKE_ELSEWHERE: Final = 100  # as in /v1/search, where most values are endpoints
MAX_VALUES: Final = 256  # a position with more folds whatever they answer
ESTABLISHED_CALLS: Final = 5
MAX_NODES: Final = 20_000

ALIKE: Final = 0.7
UNLIKE: Final = 0.3
SHAPE_DEPTH: Final = 3
SHAPE_KEYS_READ: Final = 50
SHAPE_KEYS_KEPT: Final = 16
SHAPE_BITS: Final = 256
_UNSEEN_SHAPE: Final = 1 << SHAPE_BITS

_PLURAL = re.compile(r"[a-z_-]{2,}[^su]s|people|children", re.IGNORECASE)
# What follows these is usually an endpoint.
_NAMESPACE = re.compile(
    r"|v\d.*|\d\.\d|apis?|rest|rpc|beta|public|internal|admin"
    r"|tools?|functions|methods|actions|services|analytics|settings|stats|utils",
    re.IGNORECASE,
)
# Endpoints that commonly sit beside a collection's members.
_NEVER_A_VALUE = re.compile(
    r"me|self|current|search|query|count|list|all|new|create|update|delete|batch|bulk|export|import|lookup"
    r"|autocomplete|suggest|stats|status|health|login|logout|graphql|_[a-z]+|v\d{1,2}"
)


class _Node(msgspec.Struct, omit_defaults=True):
    children: "dict[str, _Node]" = {}
    methods: list[str] = []  # of the requests that ended here
    folded: bool = False  # if so, only the children it has now stay fixed
    successes: int = 0  # up to ESTABLISHED_CALLS
    shape: int = 0  # of the first telling answer through here
    tail: int = 0  # how many segments followed in that request

    def key(self, segment: str) -> str:
        return VARIABLE if self.folded and segment not in self.children and _may_fold(segment) else segment

    def size(self) -> int:
        return 1 + sum(child.size() for child in self.children.values())

    def routes(self) -> Iterator[tuple[str, list[str]]]:
        yield from ((method, []) for method in self.methods)
        for segment, child in self.children.items():
            yield from ((method, [segment, *rest]) for method, rest in child.routes())

    def resolve(self, segments: list[str]) -> list[str]:
        if not segments:
            return []
        key = self.key(segments[0])
        child = self.children.get(key)
        return [key, *(child.resolve(segments[1:]) if child else segments[1:])]

    def fold(self, keep: Collection[str]) -> None:
        self.folded = True
        for segment in [segment for segment in self.children if segment not in keep and _may_fold(segment)]:
            self.children.setdefault(VARIABLE, _Node()).absorb(self.children.pop(segment))

    def absorb(self, other: "_Node") -> None:
        self.methods = sorted({*self.methods, *other.methods})
        self.successes = min(ESTABLISHED_CALLS, self.successes + other.successes)
        if not self.shape:
            self.shape, self.tail = other.shape, other.tail
        if other.folded and not self.folded:
            self.fold(other.children)
        for segment, child in other.children.items():
            self.children.setdefault(self.key(segment), _Node()).absorb(child)


class _Saved(msgspec.Struct):
    learning: dict[str, _Node] = {}  # least recently used first
    learned: dict[str, _Node] = {}  # hosts with a fold, which are never forgotten: names would change


def tool_name(method: str, host: str, segments: list[str]) -> str:
    return f"{method} {host}/{'/'.join(segments)}"


class Templates:
    def __init__(self, counts: Counter[tuple[str, str]], saved: bytes = b"") -> None:
        self._counts = counts
        self._hosts = msgspec.json.decode(saved, type=_Saved) if saved else _Saved()
        self._nodes = sum(root.size() for root in (self._hosts.learning | self._hosts.learned).values())
        self._dumped = saved
        self.aliases: list[tuple[str, str]] = []

    def learn(self, method: str, host: str, segments: list[str], succeeded: bool, answer: Any) -> list[str]:
        """Take in one request, and return its template."""
        self._make_room()
        root = self._root(host)
        if root is None or self._nodes >= MAX_NODES:
            template = root.resolve(segments) if root else segments
            if root is None or not self._knows(root, template):
                self._counts["dropped", "path_not_learned"] += 1
            return template
        while self._descend(method, host, root, segments, succeeded, answer):
            self._hosts.learned[host] = self._hosts.learning.pop(host, root)
        return root.resolve(segments)

    def resolve(self, host: str, segments: list[str]) -> list[str]:
        root = self._hosts.learned.get(host)
        return root.resolve(segments) if root else segments

    def look_up(self, method: str, host: str, segments: list[str]) -> tuple[list[str], bool]:
        """A request's template, and whether an earlier one had it. Nothing is learned."""
        node = self._hosts.learned.get(host) or self._hosts.learning.get(host)
        template = node.resolve(segments) if node else segments
        for segment in template:
            node = node.children.get(segment) if node else None
        return template, node is not None and method in node.methods

    def forget(self, tool: str) -> None:
        method, _, address = tool.partition(" ")
        host, *segments = address.rstrip("/").split("/")
        root = self._hosts.learned.get(host) or self._hosts.learning.get(host)
        if root is None or not self._knows(root, segments):
            return
        trail = [root]
        for segment in segments:
            trail.append(trail[-1].children[segment])
        trail[-1].methods = [known for known in trail[-1].methods if known != method]
        for segment in reversed(segments):
            node = trail.pop()
            if not (node.methods or node.children or node.folded or trail[-1].folded):
                del trail[-1].children[segment]
                self._nodes -= 1
        if not (root.methods or root.children) and host in self._hosts.learning:
            del self._hosts.learning[host]
            self._nodes -= 1
        self._dumped = b""

    def dump(self) -> bytes:
        self._dumped = self._dumped or msgspec.json.encode(self._hosts)
        return self._dumped

    @staticmethod
    def _knows(node: _Node, template: list[str]) -> bool:
        for segment in template:
            if segment not in node.children:
                return False
            node = node.children[segment]
        return True

    def _root(self, host: str) -> _Node | None:
        if root := self._hosts.learned.get(host):
            return root
        root = self._hosts.learning.pop(host, None)
        if root is None:
            if self._nodes >= MAX_NODES:
                return None
            root = _Node()
            self._nodes += 1
        self._hosts.learning[host] = root
        return root

    def _make_room(self) -> None:
        while self._nodes >= MAX_NODES and self._hosts.learning:
            self._nodes -= self._hosts.learning.pop(next(iter(self._hosts.learning))).size()
            self._counts["dropped", "host_not_learned"] += 1
            self._dumped = b""

    def _descend(
        self, method: str, host: str, node: _Node, segments: list[str], succeeded: bool, answer: Any
    ) -> bool:
        """Record the request, unless a position folds on the way: then say so, to be called again."""
        prefix: list[str] = []
        for position, segment in enumerate(segments, 1):
            key = node.key(segment)
            child = node.children.get(key)
            if child is None:
                child = node.children[key] = _Node()
                self._nodes += 1
                self._dumped = b""
            if succeeded and child.successes < ESTABLISHED_CALLS:
                child.successes += 1
                self._dumped = b""
            if not node.folded and _may_fold(key):
                keep = None
                if succeeded and not child.shape and (shape := _shape(answer)):
                    child.shape, child.tail = shape, len(segments) - position
                    self._dumped = b""
                    keep = _fixed_if_alike(node, child, prefix[-1] if prefix else "")
                if keep is None and len(node.children) > MAX_VALUES:
                    keep = _established(node)
                if keep is not None:
                    self._fold(host, prefix, node, keep)
                    return True
            prefix.append(key)
            node = child
        if method not in node.methods:
            node.methods.append(method)
            self._dumped = b""
        return False

    def _fold(self, host: str, prefix: list[str], node: _Node, keep: set[str]) -> None:
        routes, size = list(node.routes()), node.size()
        node.fold(keep)
        self._nodes += node.size() - size
        self._dumped = b""
        for method, old in routes:
            if (new := node.resolve(old)) != old:
                self.aliases.append(
                    (tool_name(method, host, prefix + old), tool_name(method, host, prefix + new))
                )


def _may_fold(segment: str) -> bool:
    return not segment.startswith("{") and not _NEVER_A_VALUE.fullmatch(segment)


def _established(node: _Node) -> set[str]:
    """The values that ever worked, or else those in regular use, if they are few enough to be endpoints."""
    for successes, most in ((1, ALIKE_ELSEWHERE - 1), (ESTABLISHED_CALLS, MAX_VALUES * 3 // 4)):
        used = {segment for segment, child in node.children.items() if child.successes >= successes}
        if len(used) <= most:
            return used
    return set()


def _fixed_if_alike(node: _Node, newest: _Node, before: str) -> set[str] | None:
    """If enough values answer as the newest does, the ones that stay fixed when the position folds."""
    if _NAMESPACE.fullmatch(before):
        needed = ALIKE_ELSEWHERE
    elif _PLURAL.fullmatch(before):
        needed = ALIKE_IN_COLLECTION
    else:
        needed = ALIKE_RECORDS if newest.shape.bit_count() >= MIN_RECORD_KEYS else ALIKE_ELSEWHERE
    if len(node.children) < needed or (newest.shape == _UNSEEN_SHAPE and needed != ALIKE_IN_COLLECTION):
        return None
    likeness = {
        segment: (child.shape & newest.shape).bit_count() / (child.shape | newest.shape).bit_count()
        for segment, child in node.children.items()
        if child.shape and child.tail == newest.tail
    }
    if sum(share >= ALIKE for share in likeness.values()) < needed:
        return None
    # Further down, answers differ by what follows the value, so they say nothing about the value itself.
    comparable = newest.tail == 0 and newest.shape != _UNSEEN_SHAPE
    unlike = {
        segment
        for segment, share in likeness.items()
        if comparable and share < UNLIKE and node.children[segment].shape != _UNSEEN_SHAPE
    }
    return unlike | _established(node) if needed == ALIKE_ELSEWHERE else unlike


def _shape(answer: Any) -> int:
    """A sketch of an answer's keys as a set of bits, or 0 for an empty answer, which tells nothing."""
    if answer is UNKNOWN:
        return _UNSEEN_SHAPE
    if not answer:
        return 0
    paths = list(_key_paths(answer, "", SHAPE_DEPTH)) or [type(answer).__name__]
    hashes = sorted({zlib.crc32(path.encode(errors="replace")) for path in paths})[:SHAPE_KEYS_KEPT]
    return sum({1 << (value % SHAPE_BITS) for value in hashes})


def _key_paths(value: Any, path: str, depth: int) -> Iterator[str]:
    if isinstance(value, list) and value:
        yield from _key_paths(value[0], path, depth)
    elif isinstance(value, dict) and depth:
        for key in sorted(value)[:SHAPE_KEYS_READ]:
            yield f"{path}.{key}"
            yield from _key_paths(value[key], f"{path}.{key}", depth - 1)
