"""The system's Chromium under Playwright, which can reach nothing but this machine."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager

from playwright.sync_api import Browser, sync_playwright

CHROMIUM = shutil.which("chromium")
TABLET = {"viewport": {"width": 1180, "height": 820}, "has_touch": True}
_LOOPBACK_ONLY = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",  # addresses as well as names
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
]


@contextmanager
def chromium() -> Iterator[Browser]:
    if CHROMIUM is None:
        raise SystemExit("Chromium is missing. On Debian: apt-get install chromium")
    with (
        sync_playwright() as playwright,
        closing(
            playwright.chromium.launch(
                executable_path=CHROMIUM, args=["--disable-gpu", *_LOOPBACK_ONLY]
            )
        ) as browser,
    ):
        yield browser
