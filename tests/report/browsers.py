"""Chromium, Firefox and WebKit, each playing into a sound server that the tests listen to."""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from made_up import RATE
from selenium import webdriver


def _program(*names):
    if not (found := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip(f"needs {names[0]}")
    return found


def chromium(environment, _):
    options = webdriver.ChromeOptions()
    options.binary_location = _program("chromium", "chromium-browser")
    options.add_experimental_option("excludeSwitches", ["mute-audio"])
    flags = ["--headless", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
    for flag in flags + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(flag)
    service = webdriver.ChromeService(_program("chromedriver"), env=environment)
    return webdriver.Chrome(options, service)


def firefox(environment, _):
    options = webdriver.FirefoxOptions()
    options.binary_location = _program("firefox-esr", "firefox")
    options.add_argument("--headless")
    options.set_preference("network.dns.disabled", True)
    service = webdriver.FirefoxService(_program("geckodriver"), env=environment)
    return webdriver.Firefox(options, service)


def webkit(environment, stack):
    driver, screen = _program("WebKitWebDriver"), _program("Xvfb")
    line = [screen, "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1400x1200x24"]
    server = stack.enter_context(subprocess.Popen(line, stdout=subprocess.PIPE, text=True))
    stack.callback(server.terminate)
    display = {"DISPLAY": f":{server.stdout.readline().strip()}", "GDK_BACKEND": "x11"}
    service = webdriver.WebKitGTKService(driver, env=environment | display)
    return webdriver.WebKitGTK(webdriver.WebKitGTKOptions(), service)


@contextmanager
def started(launch, environment):
    with ExitStack() as stack:
        browser = stack.enter_context(launch(environment, stack))
        browser.set_window_size(1200, 1100)
        yield browser


def listen(environment, seconds=0.25):
    """Return what the loudspeaker plays next."""
    line = ["parec", "-d", "null.monitor", "--format=float32le", "--channels=1", f"--rate={RATE}"]
    line += ["--latency-msec=20"]
    with subprocess.Popen(line, env=environment, stdout=subprocess.PIPE) as recorder:
        sound = recorder.stdout.read(4 * round(seconds * RATE))
        recorder.kill()
    return np.frombuffer(sound, "<f4")
