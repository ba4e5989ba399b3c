"""Traffic whose secrets format 1 stored. `tests/releases/format-1/leaky.tar.gz` holds its first days.

That release made it from `calls(0, LEARNED)`, with SHAPE_ONLY as its settings and its alerts left queued.
"""

import random

START = 1_780_000_200
GAP = 600
LEARNED = 420
ROTATED_AT = 370
SHAPE_ONLY = {"clinic": {"shape_only": True}}

SECRETS = {
    "pair": "Summer-Otter7",
    "rotated pair": "Winter-Heron8",
    "constant pair": "amberfalcon",
    "lone pair": "bravewalrus",
    "body echo": "cobaltheron",
    "query echo": "Dusky-Marten4",
    "curl": "eagerbadger",
    "mysql": "fadedcondor",
    "dsn": "giddyotter",
    "sql": "hazylemur",
    "card": "4242424242424242",
    "name in an error": "Lindqvist",
    "name as a key": "Okonkwo",
    "lower-case name as a key": "marisol",
}
STATES = ("open", "open", "open", "closed", "pending")


def calls(start, stop, states=STATES):
    """Call-log lines. One password is rotated shortly before LEARNED, and all else stays as it is."""
    for n in range(start, stop):
        chance = random.Random(n)
        about = {"time": START + n * GAP, "session": f"s{n}", "request": {"q": f"q{n}"}, "status": 200}
        for line in _turn(n, chance.choice(states), chance.randrange(100)):
            yield about | line


def _turn(n, state, number):
    s, status = SECRETS, {"label": "status", "value": state}
    password = s["pair"] if n < ROTATED_AT else s["rotated pair"]
    yield {"tool": "vault", "response": {"fields": [status, {"label": "password", "value": password}]}}
    constant = {"label": "API key", "value": s["constant pair"]}
    yield {"tool": "tickets", "response": {"fields": [status, constant], "rank": number}}
    yield {"tool": "config", "response": {"name": "DB_PASSWORD", "val": s["lone pair"], "state": state}}
    login = {"user": f"u{n}", "password": s["body echo"]}
    yield {"tool": "login", "request": login, "response": {"got": s["body echo"], "state": state}}
    pay = {"tool": "pay", "url": f"https://pay.example/v1?card={s['card']}&n={n}&api_key={s['query echo']}"}
    refused = {"status": 401, "error": f"invalid key {s['query echo']} for account 7"}
    yield pay | (refused if n % 25 == 0 else {"response": {"state": state}})
    shell = {
        "fetch": f"curl -u ops:{s['curl']} https://db.example/{n}",
        "client": f"mysql -p{s['mysql']}",
        "database": f"root:{s['dsn']}@tcp(db)/app",
        "query": f"ALTER ROLE app WITH PASSWORD '{s['sql']}'",
    }
    failed = {"error": f"exit 1: {shell['fetch']}; {s['sql']} is too weak"}
    yield {"tool": "shell", "request": shell} | (failed if n % 25 == 0 else {"response": {"state": state}})
    people = {
        "visits": {s["lower-case name as a key"]: number},
        "ward": {f"Ada {s['name as a key']}": {"bed": number}},
        "state": state,
    }
    unknown = {"error": f"KeyError: no patient Greta {s['name in an error']}"}
    yield {"tool": "clinic"} | (unknown if n % 25 == 0 else {"response": people})
