"""XML, RSS and Atom. An element is its text, or an object of its attributes and children."""

import re
from collections import defaultdict
from typing import Any, Final
from xml.etree import ElementTree

from toolpulse.calls import Parsed
from toolpulse.decode.content.jsontext import MAX_DEPTH
from toolpulse.readers.cells import with_types
from toolpulse.readers.interfaces import Reader, RefusedError, Text, check_length

LONGEST: Final = 1_000_000
TEXT: Final = "value"  # beside attributes, so that <field name="password"> is redacted as its JSON would be

_OPENING = re.compile(r"<(?!(?i:!doctype html|html|head|body|div|p|h1|span|table|ul|a)[\s>])[?!\w]")
_FEED_ITEMS: Final = {"channel": "item", "feed": "entry", "RDF": "item"}
# These come and go from one item of a feed to the next, and only say how to take its text.
_FEED_HINTS: Final = frozenset({"type", "isPermaLink", "domain"})


def _read(text: Text) -> Parsed | None:
    body = text.body.strip()
    if not _OPENING.match(body) or not body.endswith(">"):
        return None
    check_length(body, LONGEST)
    if "<!ENTITY" in body or "<!ATTLIST" in body:  # all that can make a document larger than its text
        raise RefusedError("xml_entity")
    try:
        root = ElementTree.fromstring(body)
    except ElementTree.ParseError:
        return None
    name = _local(root.tag)
    if name.lower() == "html":
        return None
    value = _value(root, name in ("rss", "feed", "RDF"), 0)
    return Parsed(with_types({name: value}), sure=type(value) is dict)


def _local(tag: str) -> str:
    """Without its namespace, whose prefix a server may choose anew for each answer."""
    return tag.rpartition("}")[2]


def _value(element: ElementTree.Element, in_feed: bool, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise RefusedError("too_deep")
    name, text = _local(element.tag), (element.text or "").strip()
    if len(element) and (text or element.get("type") == "xhtml" or any(_has_tail(c) for c in element)):
        text, children = "".join(element.itertext()).strip(), []  # prose with markup in it
    else:
        children = list(element)
    members: dict[str, Any] = {
        _local(key): value
        for key, value in element.attrib.items()
        if "www.w3.org" not in key and not (in_feed and text and key in _FEED_HINTS)
    }
    groups: dict[str, list[Any]] = defaultdict(list)
    if in_feed and depth < 2 and name in _FEED_ITEMS:
        groups[_FEED_ITEMS[name]] = []
    for child in children:
        groups[_local(child.tag)].append(_value(child, in_feed, depth + 1))
    for tag, values in groups.items():
        listed = len(values) != 1 or (in_feed and _FEED_ITEMS.get(name) == tag) or _is_plural(name, tag)
        members[tag] = values if listed else values[0]
    if members and text:
        members[TEXT] = text
    return members or text


def _has_tail(element: ElementTree.Element) -> bool:
    return bool(element.tail and element.tail.strip())


def _is_plural(parent: str, child: str) -> bool:
    """As `books`, `entries` and `IdList` are of `book`, `entry` and `Id`."""
    parent, child = parent.lower(), child.lower()
    return parent in (f"{child}s", f"{child}es", f"{child[:-1]}ies", f"{child}list", f"{child}set")


def _lists_in(value: Any, name: str = "") -> set[str]:
    """Each as `parent/child`."""
    if type(value) is list:
        return set().union(*(_lists_in(item, name) for item in value))
    if type(value) is not dict:
        return set()
    own = {f"{name}/{tag}" for tag, child in value.items() if type(child) is list}
    return own.union(*(_lists_in(child, tag) for tag, child in value.items()))


def _with_lists(value: Any, lists: list[str]) -> Any:
    below = defaultdict(list)
    for place in lists:
        parent, _, child = place.partition("/")
        below[parent].append(child)

    def listed(value: Any, name: str) -> Any:
        if type(value) is list:
            return [listed(item, name) for item in value]
        tags = below.get(name, ())
        if type(value) is not dict:
            return {tag: [] for tag in tags} if tags and value is None else value
        members = {tag: listed(child, tag) for tag, child in value.items()}
        # No element is an empty list, unless another container stands there, perhaps under a new name.
        bare = not any(type(child) in (list, dict) for child in members.values())
        for tag in tags:
            if tag in members and type(members[tag]) is not list:
                members[tag] = [members[tag]]
            elif bare:
                members.setdefault(tag, [])
        return members

    return listed(value, "") if lists else value


def _results(value: Any) -> Any:
    """Of a feed, only the items."""
    match value:
        case {"rss": {"channel": {"item": items}}}:
            return {"rss": {"channel": {"item": items}}}
        case {"feed": {"entry": items}}:
            return {"feed": {"entry": items}}
        case {"RDF": {"item": items}}:
            return {"RDF": {"item": items}}
    return value


XML: Final = Reader("xml", "XML", _read, lists_in=_lists_in, with_lists=_with_lists, results=_results)
