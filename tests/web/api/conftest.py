from tests.support.dashboard import client, own_client, own_settings

__all__ = ["client", "own_client", "own_settings"]
