"""Seeded secrets, and every position in a call where one can stand."""

import base64
import json
import random
import string
from urllib.parse import quote

IN_TRANSIT = ("bearer", "basic", "header", "cookie", "parameter")
TEXTS = {
    "curl": "curl -sS -u ops:{} https://db.example/",
    "mysql": "mysql -uroot -p{} app",
    "short mysql": "mysql -p{}",
    "sshpass": "sshpass -p {} ssh db",
    "redis": "redis-cli -h cache -a {} ping",
    "variable": "PGPASSWORD={} psql",
    "go dsn": "root:{}@tcp(db)/app",
    "url dsn": "postgres://app:{}@db/app",
    "odbc": "Server=db;Uid=app;Pwd={};",
    "role": "ALTER ROLE app WITH PASSWORD '{}'",
    "identified": "CREATE USER app IDENTIFIED BY '{}'",
    "insert": "INSERT INTO users (name, password) VALUES ('app', '{}')",
    "bold label": "- **Password:** {}",
    "bold name": "**API_KEY**: {}",
    "pair in text": "sent {{'label': 'password', 'value': '{}'}}",
}
PAIRS = [
    ("label", "value"),
    ("header", "value"),
    ("name", "val"),
    ("ParameterKey", "ParameterValue"),
    ("k", "v"),
]


class Planted(dict):
    """A secret for each position that is asked for. None is long or random enough to be known by its look."""

    def __init__(self, seed):
        self._chance = random.Random(seed)

    def __missing__(self, position):
        first, second = ("".join(self._chance.choices(string.ascii_lowercase, k=5)) for _ in range(2))
        styles = [
            first + second,
            f"{first.title()}-{second.title()}7",
            f"{first}_{second}",
            f"{first}!{second}",
        ]
        self[position] = self._chance.choice(styles)
        return self[position]

    def card(self):
        if "card" not in self:
            digits = [4, *self._chance.choices(range(10), k=14)]
            total = sum(sum(divmod(d * (2 - place % 2), 10)) for place, d in enumerate(digits))
            self["card"] = "".join(map(str, [*digits, -total % 10]))
        return self["card"]

    def spellings(self):
        return {spelling for secret in self.values() for spelling in (secret, quote(secret))}

    def headers(self):
        return {
            "Authorization": f"Bearer {self['bearer']}",
            "Proxy-Authorization": "Basic " + base64.b64encode(f"agent:{self['basic']}".encode()).decode(),
            "X-Api-Key": self["header"],
            "Cookie": f"lang=en; sid={self['cookie']}",
        }

    def query(self):
        return f"api_key={quote(self['parameter'])}&card={self.card()}"

    def structures(self, side):
        """Secrets that their surroundings give away."""
        status = {"label": "status", "value": "open"}
        return {
            "password": self[side, "field"],
            "pairs": [{name: "password", value: self[side, name]} for name, value in PAIRS] + [status],
            "nested": {"key": "api_key", "value": {"text": self[side, "nested pair"]}},
            "lines": [["X-Api-Key", self[side, "line"]]],
            "argv": ["curl", "-u", f"ops:{self[side, 'argv']}"],
            "raw": json.dumps({"header": "Authorization", "value": self[side, "raw"]}),
        } | {name: text.format(self[side, name]) for name, text in TEXTS.items()}

    def echoes(self, positions):
        """The secrets at these positions as a tool might quote them, with nothing to give them away."""
        return {
            f"echo_{number}": [
                self[position],
                f"got {self[position]} today",
                f"/next/{quote(self[position])}",
            ]
            for number, position in enumerate(positions)
        } | {"plain": {f"n{number}": self[position] for number, position in enumerate(positions)}}
