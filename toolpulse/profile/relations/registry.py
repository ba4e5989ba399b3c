"""Every kind of relation. Where one implies another, or the room runs out, the earlier kind is kept."""

from typing import Final

from toolpulse.profile.relations.echoes import Contains, Echoes, From, Until
from toolpulse.profile.relations.interface import Kind
from toolpulse.profile.relations.measures import Age, Decimals, Digits, Repeats
from toolpulse.profile.relations.order import Ascending, AtMost, Descending, Equals, Unique
from toolpulse.profile.relations.paging import Counts, Follows, Length, Limit

_KINDS: Final = (
    *(Echoes, Contains, From, Until),
    *(Follows, Limit, Length, Counts),
    *(Ascending, Descending, Unique),
    *(Age, Decimals, Digits, Repeats),
    *(Equals, AtMost),
)
RELATION_KINDS: Final[dict[str, Kind]] = {kind.name: kind() for kind in _KINDS}
