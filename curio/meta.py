"""`sniffio` takes any imported `curio` for the async library of that name, and asks this module about it."""


def curio_running() -> bool:
    return False
