"""Drives the web app in Chromium or Firefox through WebDriver. Taps are real mouse or touch input."""

import base64
import os
import shutil
import socket
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import uvicorn
from selenium import webdriver
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput
from servers import find_executable, wait_until

from partsight import Recognizer
from partsight.web.app import create_app

VIEWPORTS = {"phone": (390, 780), "laptop": (1280, 760)}
TIMEOUT_S = float(os.environ.get("BROWSER_TIMEOUT", 60))

_CHROMIUM_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--disable-background-networking"),
    *("--disable-component-update", "--disable-dev-shm-usage"),
    *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
]
_RECORD_ERRORS = """
    const record = (text) => sessionStorage.setItem("errors", (sessionStorage.getItem("errors") ?? "") + text);
    addEventListener("error", (event) => record(event.error?.stack + event.message));
    addEventListener("unhandledrejection", (event) => record(event.reason?.stack + event.reason));
    addEventListener("securitypolicyviolation", (event) => record("blocked " + event.blockedURI));
"""
_LOCATE_CONTROL = """
    const [label, scope, index] = arguments;
    const getText = (one) => (one.ariaLabel ?? one.innerText).trim();
    const matches = [...document.querySelectorAll(`${scope} :is(button:enabled, a, summary, label)`)].filter(
        (one) => one.checkVisibility() && getText(one).startsWith(label));
    const control = (matches.filter((one) => getText(one) === label)[index] ?? matches[index]);
    control?.scrollIntoView({ block: "nearest", inline: "nearest" });
    const { x, y, width, height } = control?.getBoundingClientRect() ?? {};
    const center = [x + width / 2, y + height / 2];
    return control?.contains(document.elementFromPoint(...center)) && center;
"""


def launch_browser(name, size, download_directory, chromium_flags=("--deny-permission-prompts",)):
    if name == "chromium":
        options = webdriver.ChromeOptions()
        options.binary_location = find_executable("chromium")
        pointer_flags = ["--blink-settings=primaryPointerType=4"] * (size == "laptop")
        for flag in (*_CHROMIUM_FLAGS, *chromium_flags, *pointer_flags):
            options.add_argument(flag)
        options.add_experimental_option("prefs", {"download.default_directory": str(download_directory)})
        options.accept_insecure_certs = True
        return webdriver.Chrome(options, webdriver.ChromeService(find_executable("chromedriver")))
    firefox, geckodriver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not (firefox and geckodriver):
        pytest.skip("Firefox and geckodriver are not both on PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location, options.accept_insecure_certs, options.enable_bidi = firefox, True, True
    options.add_argument("--headless")
    preferences = {
        "browser.download.dir": str(download_directory),
        "browser.download.folderList": 2,
        "browser.download.alwaysOpenPanel": False,
        "dom.w3c_touch_events.enabled": int(size == "phone"),
        "ui.primaryPointerCapabilities": 1 if size == "phone" else 6,
        "permissions.default.camera": 2,
        "dom.ipc.processPrelaunch.enabled": False,
    }
    for key, value in preferences.items():
        options.set_preference(key, value)
    return webdriver.Firefox(options, webdriver.FirefoxService(geckodriver))


class AppServer:
    """The web app on a thread of this process. It keeps its port when it is started again."""

    def __init__(self):
        self.port, self._stack = 0, ExitStack()

    def start(self, catalog="parts.catalog", access=None):
        self.recognizer = self._stack.enter_context(Recognizer(catalog, threads=1))
        self.app = create_app(self.recognizer, access)
        listener = socket.create_server(("127.0.0.1", self.port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/"
        server = uvicorn.Server(uvicorn.Config(self.app, log_level="warning", timeout_graceful_shutdown=2))
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        self._stack.callback(thread.join)
        self._stack.callback(setattr, server, "should_exit", True)
        wait_until(lambda: server.started)
        return self

    def stop(self):
        self._stack.close()


class Tab:
    """One browser tab. `tap_count` counts its taps and drags."""

    def __init__(self, driver, size, url):
        self._driver, self.size, self.tap_count = driver, size, 0
        self.browser_name = "firefox" if driver.name == "firefox" else "chromium"
        driver.switch_to.new_window("tab")
        driver.active_handle = self._handle = driver.current_window_handle
        width, height = VIEWPORTS[size]
        if self.browser_name == "firefox":
            driver.browsing_context.set_viewport(context=self._handle, viewport={"width": width, "height": height})
        else:
            metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": size == "phone"}
            driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
            driver.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": size == "phone"})
        self.open_url(url)

    @property
    def driver(self):
        if self._driver.active_handle != self._handle:
            self._driver.switch_to.window(self._handle)
            self._driver.active_handle = self._handle
        return self._driver

    def run_script(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def open_url(self, url=None):
        """Without `url`, reloads the page."""
        self.driver.get(url) if url else self.driver.refresh()
        self.run_script(_RECORD_ERRORS)
        if self.run_script("return Boolean(document.querySelector('script[src$=\"main.js\"]'))"):
            self.wait_until_idle()

    def close(self):
        """Returns the script errors of the tab."""
        errors = self.run_script("return sessionStorage.getItem('errors')")
        self.driver.close()
        self._driver.active_handle = self._driver.window_handles[0]
        self._driver.switch_to.window(self._driver.active_handle)
        return errors

    def wait_for(self, get_actual, expected=True):
        deadline = time.monotonic() + TIMEOUT_S
        while (actual := get_actual()) != expected:
            if time.monotonic() > deadline:
                self.save_screenshot("failure")
                pytest.fail(f"expected {expected!r}, got {actual!r}; the page shows {self.get_texts('body')}")
            time.sleep(0.1)

    def wait_until_idle(self):
        self.wait_for(lambda: self.run_script("return document.body.dataset.busy"), "false")

    def get_texts(self, selector):
        script = """return [...document.querySelectorAll(arguments[0])]
            .filter((one) => one.checkVisibility()).map((one) => one.innerText ?? one.textContent)"""
        texts = self.run_script(script, selector) or []  # Firefox returns None while the page reloads itself
        return [" ".join(text.split()) for text in texts]

    def expect_text(self, selector, text):
        self.wait_for(lambda: any(text in actual for actual in self.get_texts(selector)))

    def expect_count(self, selector, count):
        self.wait_for(lambda: len(self.get_texts(selector)), count)

    def get_counts(self):
        script = """return [...document.querySelectorAll("#counts li")].map(
            (row) => [row.querySelector(".name > span").textContent, Number(row.querySelector("b").textContent)])"""
        return dict(self.run_script(script))

    def expect_counts(self, counts, unknown=0):
        self.wait_for(self.get_counts, dict(counts) | ({"unknown": unknown} if unknown else {}))

    def get_value(self, selector):
        return self.run_script("return document.querySelector(arguments[0])?.value", selector)

    def get_rectangles(self, selector):
        script = (
            "return [...document.querySelectorAll(arguments[0])].map((one) => one.getBoundingClientRect().toJSON())"
        )
        return self.run_script(script, selector)

    def perform_gesture(self, *paths, repeat_count=1):
        """Each path is the screen points that one finger, or the mouse, passes while it is down."""
        kind = "touch" if self.size == "phone" else "mouse"
        builder = ActionBuilder(self.driver, mouse=PointerInput(kind, f"{kind}0"))
        pointers = [builder.pointer_inputs[0], *(builder.add_pointer_input(kind, f"{kind}1") for _ in paths[1:])]
        for pointer, (first, *others) in zip(pointers, paths, strict=True):
            for _ in range(repeat_count):
                pointer.create_pointer_move(duration=0, x=round(first[0]), y=round(first[1]))
                pointer.create_pointer_down(button=0)
                for x, y in others:
                    pointer.create_pointer_move(duration=30, x=round(x), y=round(y))
                pointer.create_pointer_up(0)
        builder.perform()
        self.tap_count += 1

    def press(self, label, scope="", *, index=0, wait=True):
        """Taps the control whose text starts with `label`, once it is enabled and nothing covers it."""
        centers = []
        self.wait_for(
            lambda: centers.append(self.run_script(_LOCATE_CONTROL, label, scope, index)) or (centers[-1] and label),
            label,
        )
        self.perform_gesture([centers[-1]])
        if wait:
            self.wait_until_idle()

    def convert_to_screen(self, point):
        script = """const { x, y } = new DOMPoint(...arguments).matrixTransform(
            document.getElementById("image-space").getScreenCTM()); return [x, y]"""
        return self.run_script(script, *map(float, point))

    def tap_image(self, point):
        self.perform_gesture([self.convert_to_screen(point)])
        self.wait_until_idle()

    def drag_on_image(self, start, end):
        (x1, y1), (x2, y2) = map(self.convert_to_screen, (start, end))
        self.perform_gesture([(x1, y1), ((x1 + x2) / 2, (y1 + y2) / 2), (x2, y2)])
        self.wait_until_idle()

    def fill(self, selector, text):
        """Replaces the text of a field. That takes a tap unless the field has the focus."""
        self.expect_count(selector, 1)
        script = """const field = document.querySelector(arguments[0]), hadFocus = document.activeElement === field;
            field.select(); field.focus(); return hadFocus"""
        self.tap_count += not self.run_script(script, selector)
        self.send_keys(text or webdriver.Keys.BACKSPACE)

    def send_keys(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def choose_files(self, selector, *paths):
        self.driver.find_element("css selector", selector).send_keys("\n".join(str(Path(p).resolve()) for p in paths))
        self.tap_count += 1
        self.wait_until_idle()

    def open_photos(self, *paths):
        self.choose_files("#photo-files", *paths)

    def drop_files(self, *paths):
        """WebDriver cannot drag from the desktop, so this dispatches the drop event."""
        script = """const dataTransfer = new DataTransfer();
            for (const [name, text] of arguments[0])
                dataTransfer.items.add(new File([Uint8Array.fromBase64(text)], name));
            document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }))"""
        self.run_script(script, [(str(path), base64.b64encode(Path(path).read_bytes()).decode()) for path in paths])
        self.wait_until_idle()

    def install_camera(self, path):
        """Replaces the camera by a canvas that shows the image at `path`. Its track becomes `window.track`."""
        script = """const image = Object.assign(new Image(), { src: `data:image/png;base64,${arguments[0]}` });
            navigator.mediaDevices.getUserMedia = async () => {
                await image.decode();
                const { width, height } = image;
                const canvas = Object.assign(document.createElement("canvas"), { width, height });
                const drawFrame = () => canvas.getContext("2d").drawImage(image, 0, 0);
                drawFrame();
                setInterval(drawFrame, 200);
                const stream = canvas.captureStream();
                [window.track] = stream.getTracks();
                return stream;
            }"""
        self.run_script(script, base64.b64encode(Path(path).read_bytes()).decode())

    def save_screenshot(self, name):
        """Checks that nothing overflows the width. Saves an image if SCREENSHOTS names a directory."""
        if directory := os.environ.get("SCREENSHOTS"):
            time.sleep(0.4)
            self.driver.save_screenshot(Path(directory) / f"{name}-{self.browser_name}-{self.size}.png")
        script = """return [document.documentElement, ...document.querySelectorAll("main, aside, dialog")]
            .every((one) => one.scrollWidth <= one.clientWidth + 1)"""
        assert name == "failure" or self.run_script(script), f"the page overflows its width in the state {name}"
