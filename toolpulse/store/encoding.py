"""Records as JSON text for SQLite. One odd number must not cost a commit, or make its record unreadable."""

import math
import sys
from typing import Any

import msgspec


def encode(record: msgspec.Struct) -> str:
    # JSON would turn these into null, which an attribute that is always a number cannot be read from.
    finite = {
        name: 0.0 if math.isnan(value) else math.copysign(sys.float_info.max, value)
        for name, value in msgspec.structs.asdict(record).items()
        if isinstance(value, float) and not math.isfinite(value)
    }
    return msgspec.json.encode(msgspec.structs.replace(record, **finite), enc_hook=_from_numpy).decode()


def _from_numpy(value: Any) -> Any:
    return value.tolist()
