from tests.support.providers import serve

__all__ = ["serve"]
