"""How the supervisor reaches a rental whose image does not hold it. Only the manager imports this."""

import io
import zipfile
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
ONSTART: str = (HERE / "onstart.sh").read_text(encoding="ascii")


@cache
def archive() -> bytes:
    """The archive that ONSTART fetches from `GET /supervisor` and runs. The same sources give the same bytes."""
    sources = {f"worker/{path.name}": path for path in sorted(HERE.glob("*.py")) if path != Path(__file__)}
    sources["__main__.py"] = sources.pop("worker/__main__.py")
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as bundle:
        for name, path in sources.items():
            bundle.writestr(zipfile.ZipInfo(name), path.read_bytes())  # A bare ZipInfo has a fixed date.
    return packed.getvalue()
