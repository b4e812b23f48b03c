import itertools
import os
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from browser import VIEWPORTS, AppServer, Tab, launch_browser
from servers import wait_until

BROWSER_CONFIGURATIONS = (
    list(itertools.product(["chromium", "firefox"], VIEWPORTS))
    if os.environ.get("ALL_BROWSERS")
    else [("chromium", "phone"), ("firefox", "laptop")]
)


@pytest.fixture
def start_server(start_cli):
    """Starts `partsight serve`, and returns the URLs that it prints."""

    def start(*arguments):
        process, url_count = start_cli("serve", "--port", 0, *arguments), 2 if "--lan" in arguments else 1

        def read_urls():
            assert process.poll() is None, Path("stderr.txt").read_text(encoding="utf-8")
            urls = re.findall(r"(http\S+)\n", Path("stdout.txt").read_text(encoding="utf-8"))
            return len(urls) == url_count and urls

        return wait_until(read_urls, 60)

    return start


@pytest.fixture
def server(working_directory):
    """An `AppServer` that is not started yet."""
    yield (server := AppServer())
    server.stop()


@pytest.fixture(scope="module", params=BROWSER_CONFIGURATIONS, ids="-".join)
def browser(request, tmp_path_factory):
    name, size = request.param
    download_directory = tmp_path_factory.mktemp("downloads")
    with launch_browser(name, size, download_directory) as driver:
        yield SimpleNamespace(driver=driver, size=size, download_directory=download_directory)


@pytest.fixture
def open_tab(browser, server):
    """Opens a tab, by default on `server`. The teardown asserts that no tab had a script error."""
    tabs = []

    def open_tab(url=None):
        tabs.append(Tab(browser.driver, browser.size, url or server.url))
        return tabs[-1]

    yield open_tab
    assert [tab.close() for tab in tabs] == [None] * len(tabs)
