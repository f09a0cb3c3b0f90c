"""Starts the demo, and saves its dashboard as dashboard.png. Needs Chromium: `make screenshot`."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

DOCS = Path(__file__).resolve().parent
PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
DEMO = [sys.executable, str(DOCS.parent / "manage.py"), "demo", "--port", "0", "--days", "2", "--speed", "1"]


def main() -> None:
    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    if not program:
        sys.exit("This needs Chromium or Chrome on PATH.")
    with subprocess.Popen(DEMO, stdout=subprocess.PIPE, text=True) as demo:
        try:
            login: dict[str, str] = {}
            for line in demo.stdout or ():
                login.update(re.findall(r"^\s+(Address|Username|Password)\s+(\S+)", line))
                if "Password" in login:
                    return capture(program, login)
            sys.exit("The demo ended before it printed its login.")
        finally:
            demo.terminate()


def capture(program: str, login: dict[str, str]) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])
        page = browser.new_page(viewport={"width": 1200, "height": 1000})
        page.goto(login["Address"])
        for field in ("Username", "Password"):
            page.get_by_label(field).fill(login[field])
        page.keyboard.press("Enter")
        page.locator(".chart svg").first.wait_for()
        page.screenshot(path=DOCS / "dashboard.png")


if __name__ == "__main__":
    main()
