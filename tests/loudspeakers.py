"""A sound server of the tests' own."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager

import pytest


@contextmanager
def sound_server(folder, rate):
    """Yield the environment of a private PulseAudio server whose microphone is a loopback."""
    if not (shutil.which("pulseaudio") and shutil.which("pacat")):
        pytest.skip("needs PulseAudio")
    socket = folder / "socket"
    environment = os.environ | {"HOME": str(folder), "XDG_RUNTIME_DIR": str(folder)}
    environment["PULSE_SERVER"] = f"unix:{socket}"
    modules = [
        f"module-native-protocol-unix socket={socket} auth-anonymous=1",
        f"module-null-sink rate={rate} channels=2 norewinds=1",
    ]
    line = ["pulseaudio", "-n", "--exit-idle-time=-1", "--disable-shm"]
    with subprocess.Popen([*line, *(f"-L{m}" for m in modules)], env=environment) as server:
        try:
            while not socket.exists():
                assert server.poll() is None
                time.sleep(0.05)
            yield environment
        finally:
            server.terminate()
