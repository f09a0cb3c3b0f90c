"""The programs that the image must hold."""

import shutil

from worker.settings import Settings


def cuzk_program(settings: Settings) -> str:
    return "cuzk-daemon" if _has(settings, "cuzk-daemon") and not _has(settings, "cuzk") else "cuzk"


def lacks(settings: Settings) -> list[str]:
    needed = [cuzk_program(settings), "cuzk-bench", *([] if settings.dedicated else ["curio"])]
    return [name for name in needed if not _has(settings, name)]


def _has(settings: Settings, name: str) -> bool:
    return bool(shutil.which(name, path=settings.env.get("PATH")))
