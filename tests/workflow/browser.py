"""Opening a page in a real browser."""

import shutil
from contextlib import contextmanager

from tests.workflow.running import require

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
_MISFITS = """() => {
  document.querySelectorAll("details").forEach(details => details.open = true);
  const page = document.documentElement, found = [];
  for (const element of document.querySelectorAll("body *")) {
    const spills = element.clientWidth && element.scrollWidth > element.clientWidth + 1;
    const broken = element.tagName == "IMG" && !element.naturalWidth;
    if (spills || broken || element.getBoundingClientRect().right > page.clientWidth + 1)
      found.push(element.outerHTML.slice(0, 100));
  }
  return found;
}"""
_LINES = """visible => [...document.querySelectorAll("#summary .headline, #summary li")]
  .filter(line => (line.checkVisibility() && line.getBoundingClientRect().bottom <= innerHeight) == visible)
  .map(line => line.innerText)"""


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("google-chrome")
    require(program, "Chromium is not installed")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=_QUIET) as browser:
        yield browser


def faults(report):
    """What leaves its box or the page on a desktop or a phone, what of the summary needs scrolling, and any request."""
    found, address = [], report.resolve().as_uri()
    with chromium() as browser:
        for width in (1280, 360):
            page = browser.new_page(viewport={"width": width, "height": 800})
            page.on("request", lambda request: request.url.startswith((address, "data:")) or found.append(request.url))
            page.on("console", lambda message: found.append(message.text))
            page.goto(address)
            if width == 1280:
                found.extend(f"below the first screen: {text}" for text in page.evaluate(_LINES, False))
            found.extend(f"at {width} px: {element}" for element in page.evaluate(_MISFITS))
    return found


def first_screen(page):
    """The lines of the summary that are wholly visible without scrolling."""
    return page.evaluate(_LINES, True)


def misfits(page):
    return page.evaluate(_MISFITS)
