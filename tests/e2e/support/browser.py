# SPDX-License-Identifier: MIT
"""Headless Chromium, used the way a person would: by what things say."""
import os
import shutil
import urllib.parse

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains

from .process import TIMEOUT_S, wait_for

LAPTOP = (1366, 768)
FLAGS = ("--headless", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--no-proxy-server",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
         "--enable-unsafe-swiftshader")  # WebGL without a GPU, for speedscope

FIND = """
const [selector, name] = arguments;
return [...document.querySelectorAll(selector)].find((element) => element.checkVisibility() &&
    (name === null || [element.ariaLabel, element.textContent.trim()].includes(name)));
"""
FRAMES = """
const graph = document.querySelector(".d3-flame-graph");
return [...graph?.querySelectorAll("g") ?? []].map((frame) => ({
    name: frame.textContent,
    share: frame.firstChild.width.baseVal.value / graph.width.baseVal.value,
    top: frame.getBoundingClientRect().top,
    classes: [...frame.classList].sort(),
    fill: getComputedStyle(frame.firstChild).fill.match(/[0-9.]+/g).map(Number),
}));
"""
ROWS = "return [...arguments[0].tBodies[0].rows].map((row) => [...row.cells].map((cell) => cell.textContent))"


class Browser:
    def __init__(self, lab, size=LAPTOP):
        folder = lab.folder("browser")
        self.downloads = lab.folder("downloads")
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in (*FLAGS, f"--user-data-dir={folder}/profile", *["--no-sandbox"] * (os.geteuid() == 0)):
            options.add_argument(flag)
        options.add_experimental_option("prefs", {"download.default_directory": str(self.downloads)})
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})

        process = lab.start(["chromedriver", "--port=0"],
                            env={"HOME": str(folder), "TMPDIR": str(folder), "TZ": "UTC"})
        port = process.wait_for_output(r"successfully on port (\d+)")[1]
        self.driver = webdriver.Remote(f"http://127.0.0.1:{port}", options=options)
        lab.callback(self.driver.quit)
        self.driver.set_script_timeout(TIMEOUT_S)
        self.driver.command_executor._commands["devtools"] = ("POST", "/session/$sessionId/goog/cdp/execute")
        self.resize(*size)

    def devtools(self, command, **params):
        return self.driver.execute("devtools", {"cmd": command, "params": params})["value"]

    def resize(self, width, height):
        self.devtools("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1,
                      mobile=False)

    def prefer(self, scheme):
        self.devtools("Emulation.setEmulatedMedia",
                      features=[{"name": "prefers-color-scheme", "value": scheme}])

    def script(self, source, *arguments):
        return self.driver.execute_script(source, *arguments)

    def open(self, url):
        """Always a fresh load, even if only the fragment differs."""
        if "#" in url and url.split("#")[0] == self.url.split("#")[0]:
            self.driver.get("about:blank")
        self.driver.get(url)

    @property
    def url(self):
        return self.driver.current_url

    @property
    def params(self):
        url = urllib.parse.urlsplit(self.url)
        return dict(urllib.parse.parse_qsl(url.query or url.fragment))

    @property
    def text(self):
        return self.script("return document.body.innerText")

    def wait(self, condition, what="the page"):
        def check():
            try:
                return condition()
            except StaleElementReferenceException:
                return None

        try:
            return wait_for(check, what)
        except TimeoutError as error:
            raise TimeoutError(f"{error}; {self.url} says:\n{self.text[:3000]}") from None

    def wait_for_text(self, text):
        self.wait(lambda: text in self.text, repr(text))

    def find(self, selector, name=None):
        """Waits for a visible element that has `name` as its label or its text."""
        return self.wait(lambda: self.script(FIND, selector, name), f"{selector} {name or ''}")

    def click(self, name, selector="a, button, input, summary"):
        self.wait(lambda: self.find(selector, name).click() or True)

    def type(self, label, *keys):
        self.find("input, textarea", label).send_keys(*keys)

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def frames(self, *wanted, without=None):
        """The flame graph's frames by label, once it shows those wanted. Of equal labels, the widest."""
        def read():
            frames = {frame["name"]: frame for frame in sorted(self.script(FRAMES), key=lambda f: f["share"])}
            return frames if set(wanted) <= set(frames) and without not in frames else None

        return self.wait(read, f"the frames {wanted} without {without}")

    def click_frame(self, label):
        self.wait(lambda: self.pointer().click(self.find(".d3-flame-graph g", label)).perform() or True)

    def pointer(self):
        return ActionChains(self.driver, duration=0)

    def rows(self, table, ready=bool):
        """The texts of a table's cells, once they are ready."""
        def read():
            rows = self.script(ROWS, self.find("table", table))
            return rows if ready(rows) else None

        return self.wait(read, f"the rows of {table}")

    def take_download(self):
        """The name and content of the next file that is saved."""
        def finished():
            paths = list(self.downloads.iterdir())
            is_whole = len(paths) == 1 and paths[0].name[0] != "." and paths[0].suffix != ".crdownload"
            return is_whole and paths[0].stat().st_size > 0 and paths[0]

        path = self.wait(finished, "a download")
        content = path.read_bytes()
        path.unlink()
        return path.name, content

    def complaints(self):
        """Script errors and breaches of policy since the last call. An HTTP error status is neither."""
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["level"] == "SEVERE" and entry["source"] != "network"]
