"""Passwords that stand under no name of their own: in command lines, connection strings and SQL."""

import re
from collections.abc import Iterable, Iterator
from itertools import cycle
from typing import Final

from toolpulse.redact.forms import REDACTED
from toolpulse.redact.names import is_secret_key

Span = tuple[int, int]

LONGEST_COMMAND: Final = 2000

# A quotation may have been cut short, or escaped once more within JSON.
_WORD = r"""(?:\\"(?:[^\\]|\\[^"])*+(?:\\")?|"(?:[^"\\]|\\.)*+"?|'[^']*+'?|\\.|\S)++"""
_LITERAL = r"""(?:[NnEe]?'(?:[^'\\]|''|\\.)*+'?|\\?"(?:[^"\\]|\\[^"])*+\\?"?|\$\$.*?(?:\$\$|\Z))"""
_VALUE = rf"(?!-)({_WORD})"
_USER = r"[\w.@$\\+-]{0,64}+"


def _after_user(separator: str) -> str:
    start = _USER + separator
    return rf"""(?:'{start}([^']++)|\\?"{start}([^"]++)|{start}({_WORD}))"""


# For each family of programs, what follows the white space before its password.
_FLAGS: Final = {
    r"mysql\w*|mariadb[\w-]*|7za?|(?:un)?rar": rf"-p({_WORD})",
    r"sshpass|mongo\w*|(?:docker|podman|az|oc|cf|registry) login": rf"-p[ =]?{_VALUE}",
    r"sqlcmd|bcp|[io]sql|ipmitool|mosquitto_\w+|(?:un)?zip": rf"-P ?{_VALUE}",
    r"(?:redis|valkey)-(?:cli|benchmark)": rf"(?:-a|AUTH) +{_VALUE}",
    r"ldap(?:search|add|modify|delete|passwd|whoami)": rf"-w ?{_VALUE}",
    r"curl": rf"-[A-Za-z]{{0,5}}?[uU] *{_after_user(':')}|-b +{_VALUE}",
    r"https?|xh": rf"-a +{_after_user(':')}",
    r"smbclient|rpcclient": rf"(?:-U|--user)[ =]?{_after_user('%')}",
    r"sqlplus|rman|(?:exp|imp)dp": r"\w{1,64}/([^\s@/]++)(?!/)",
    r"openssl": rf"pass:({_WORD})|-k +{_VALUE}",
    r"htpasswd": rf"-[A-Za-z]{{0,4}}b[A-Za-z]{{0,4}} +(?:[^\s]*[./][^\s]* +)?\S+ +{_VALUE}",
}
_PROGRAM = re.compile(rf"(?<![\w-])(?:{'|'.join(f'({names})' for names in _FLAGS)})(?:\.exe)?(?=\s)")
_PASSWORD_FLAGS: Final = [re.compile(rf"(?<=\s)(?:{flags})") for flags in _FLAGS.values()]
# One of these stands in any text that those flags match.
_DASHED = re.compile(r"-(?<=\s-)-?[A-Za-z]")
_UNDASHED: Final = ("AUTH", "pass:", "sqlplus", "rman", "pdp")
_COMMAND_END = re.compile(r" \|\|? | && |; |(?<!\\)\n")

_HOST = (
    r"(?:tcp[46]?|unix|cloudsql)?\(|/\w|localhost|(?:\d+\.){3}\d"
    r"|(?!sha\d+:)[A-Za-z][\w-]*+(?::\d|/|\.[A-Za-z])"
)
# Each pattern is tried only on text that holds its hint, in lower case.
_ANYWHERE: Final = [
    (hint, re.compile(pattern, re.IGNORECASE | re.DOTALL))
    for hint, pattern in (
        ("-u", rf"(?<!\S)(?:-u|--user)[ =]+(?!\d+:\d){_after_user(':')}"),
        ("-user", rf"(?<!\S)--proxy-user[ =]+{_after_user(':')}"),
        (
            "|",
            rf"\b(?:echo|printf) +{_VALUE} *\| *(?:sudo -S|(?:sudo )?chpasswd|[^|]{{0,200}}--password-stdin)",
        ),
        (
            "@",
            rf"(?<![\w.:/@-])(?!(?:mailto|e?mail|from|to|b?cc):)[\w.-]{{1,64}}+:(?!//)(\S{{1,200}})@(?={_HOST})",
        ),
        ("jdbc:oracle", r"jdbc:oracle:\w+:\w{1,64}/(\S{1,200})@"),
        (
            "identified",
            rf"\bidentified\s+(?:(?:with|via)\s+\S+\s+)?(?:by|as|using)\s+(?:password\W?)?({_LITERAL})",
        ),
        ("identified by", r"\b(?:user|role|to)\s+\S+\s+identified by\s+(?!password\b)([^\s;'\"\\]+)"),
        ("password for", rf"\bpassword for \S+ *= *(?:password *\()?({_LITERAL})"),
        ("crypt", rf"\bcrypt *\( *({_LITERAL})"),
        ("login", r"\bmachine\s+\S+\s+login\s+\S+\s+password\s+(\S+)"),
    )
]
# As in PASSWORD 'x', PASSWORD('x') and "invalid API key 'x'", but not "Unexpected token '<'".
_NAMED_LITERAL = re.compile(
    r"(?:pass(?:word|wd|phrase|code)|secret|(?:api|access)[ _-]?key|token(?= ['\"][^'\"\s]{8}))"
    rf"(?: +(?:like +|is +)?| *\( *)({_LITERAL})(?![A-Za-z0-9])",
    re.IGNORECASE | re.DOTALL,
)
_NAMED_HINTS: Final = ("pass", "secret", "key", "token")
_INSERT = re.compile(r"\(([^()]{1,1000})\)\s*values\s*(?=\()", re.IGNORECASE)
_INSERTED = re.compile(rf"\s*(?:\)\s*,\s*\(|[(,])\s*(?:({_LITERAL})|(?:[^,()]|\([^()]*+\))++)", re.DOTALL)
_QUOTED = re.compile(r"""(?:[NnEe](?='))?(\\?["']|\$\$)(.*?)(?:\1|\Z)""", re.DOTALL)


def password_spans(text: str) -> list[Span]:
    """Where the passwords lie, within any quotation marks."""
    if " " not in text and "@" not in text and "(" not in text:
        return []
    return sorted(unquoted(text, span) for span in _spans(text))


def without_passwords(text: str) -> str:
    return without_spans(text, password_spans(text))


def without_spans(text: str, spans: Iterable[Span]) -> str:
    """The spans come in order, and may overlap."""
    pieces, done = [], 0
    for start, end in spans:
        if done <= start < end:
            pieces += [text[done:start], REDACTED]
            done = end
        elif start < done:
            done = max(done, end)
    return "".join([*pieces, text[done:]])


def unquoted(text: str, span: Span) -> Span:
    quoted = _QUOTED.fullmatch(text, *span)
    return quoted.span(2) if quoted else span


def _spans(text: str) -> Iterator[Span]:
    lowered = text.lower()
    patterns = [pattern for hint, pattern in _ANYWHERE if hint in lowered]
    if ("'" in text or '"' in text or "$$" in text) and any(hint in lowered for hint in _NAMED_HINTS):
        patterns.append(_NAMED_LITERAL)
    for pattern in patterns:
        yield from (found.span(found.lastindex or 0) for found in pattern.finditer(text))
    if _DASHED.search(text) or any(hint in text for hint in _UNDASHED):
        yield from _in_commands(text)
    if "values" in lowered:
        yield from _inserted(text)


def _in_commands(text: str) -> Iterator[Span]:
    searched: dict[int, int] = {}  # how far, by family
    for program in _PROGRAM.finditer(text):
        family, start = (program.lastindex or 0) - 1, program.end()
        if start < searched.get(family, 0):
            continue
        limit = start + LONGEST_COMMAND
        ending = _COMMAND_END.search(text, start, limit)
        searched[family] = end = ending.start() if ending else limit
        for flag in _PASSWORD_FLAGS[family].finditer(text, start, limit + LONGEST_COMMAND):
            if flag.start() > end:
                break
            yield flag.span(flag.lastindex or 0)


def _inserted(text: str) -> Iterator[Span]:
    """The values that an INSERT gives to columns with secret names."""
    for insert in _INSERT.finditer(text):
        secret, position = [is_secret_key(column.strip()) for column in insert[1].split(",")], insert.end()
        for is_secret in cycle(secret) if any(secret) else ():
            if not (value := _INSERTED.match(text, position)):
                break
            position = value.end()
            if is_secret and value[1]:
                yield value.span(1)
