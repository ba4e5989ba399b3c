"""Names coding agents apart whose projects have folders of one name, such as `shop/api` and `billing/api`."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import PureWindowsPath
from typing import Final

from toolpulse.decode.labels import label
from toolpulse.decode.transcripts.reader import DIALECTS
from toolpulse.health.reading.tables import AgentRun

# More folders of one name than this, each used just once, are throwaway checkouts of one project.
MOST_USED_ONCE: Final = 5

Folder = tuple[str, ...]


def tell_apart(runs: Iterable[AgentRun]) -> None:
    """Gives each such run's agent as many of the folders above as it takes."""
    alike: dict[str, list[tuple[AgentRun, Folder]]] = defaultdict(list)
    for run in runs:
        if run.cwd and _is_named_by_project(run.agent):
            path = PureWindowsPath(run.cwd)  # this splits at either slash
            alike[run.agent].append((run, tuple(part.strip("\\") for part in path.parts)))
    for agent, members in alike.items():
        uses = Counter(folder for _, folder in members)
        if list(uses.values()).count(1) > MOST_USED_ONCE:
            uses = Counter({folder: count for folder, count in uses.items() if count > 1})
            uses[members[0][1][-1:]] = 1  # they keep the plain name
        names = _shortest_endings(list(uses))
        for run, folder in members:
            if len(ending := names.get(folder, ())) > 1:
                run.agent = label(f"{agent.partition(':')[0]}:{'/'.join(ending)}") or agent


def name_on_calls(agent: str) -> str:
    """A call is labelled as it is read, and so by its project's own folder alone."""
    dialect, _, project = agent.partition(":")
    return f"{dialect}:{project.rpartition('/')[2]}" if _is_named_by_project(agent) else agent


def _is_named_by_project(agent: str) -> bool:
    return ":" in agent and agent.partition(":")[0] in DIALECTS


def _shortest_endings(folders: list[Folder]) -> dict[Folder, Folder]:
    endings: dict[Folder, Folder] = {}
    for length in range(1, max(map(len, folders)) + 1):
        counts = Counter(folder[-length:] for folder in folders)
        endings = {f: f[-length:] for f in folders if counts[f[-length:]] == 1} | endings
    return endings
