from tests.support.probing import server

__all__ = ["server"]
