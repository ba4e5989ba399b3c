"""Reads a page of the dashboard as a tree, for tests that need no browser."""

from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

_VOID = {"meta", "link", "img", "input", "br"}


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree = TreeBuilder()

    def handle_starttag(self, tag, attributes):
        self.tree.start(tag, {name: value or "" for name, value in attributes})
        if tag in _VOID:
            self.tree.end(tag)

    def handle_endtag(self, tag):
        self.tree.end(tag)

    def handle_data(self, data):
        self.tree.data(data)


def page_of(client, path, status=200, **query):
    answer = client.get(path, params=query or None)
    assert answer.status_code == status, answer.text
    (parser := _Parser()).feed(answer.text.partition("\n")[2])
    return parser.tree.close()


def text(element):
    return " ".join("".join(element.itertext()).split())


def by_id(element, name):
    return element.find(f".//*[@id='{name}']")


def by_class(element, name):
    return [each for each in element.iter() if name in each.get("class", "").split()]


def texts(element, name):
    """Of the elements of that class."""
    return [text(each) for each in by_class(element, name)]


def facts(element):
    return {text(fact[0]): text(fact[1]) for listed in by_class(element, "facts") for fact in listed}


def table(element):
    return [[text(cell) for cell in row] for row in element.findall(".//tbody/tr")]
