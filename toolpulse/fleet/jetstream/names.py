"""What a fleet's streams, subjects and keys are called in NATS."""

from typing import Final

IDENTITY_KEY: Final = "charter"  # as running fleets have stored it
SHIELD_KEY: Final = "shield"
FORMAT_HEADER: Final = "ToolPulse-Format"
ID_HEADER: Final = "Nats-Msg-Id"


class Names:
    def __init__(self, fleet: str) -> None:
        self._fleet = fleet
        self.leases = f"{fleet}_leases"  # a bucket, which also holds the identity
        self.nodes = f"{fleet}_nodes"  # a bucket whose keys expire
        self.actions_stream = f"{fleet}_actions"
        self.actions_subject = f"{fleet}.actions"

    def stream(self, partition: int) -> str:
        return f"{self._fleet}_calls_{partition}"

    def subject(self, partition: int) -> str:
        return f"{self._fleet}.calls.{partition}"
