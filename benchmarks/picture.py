"""Makes the README's picture: the report of a made-up conversation, as Chromium shows it."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import unmingle
from unmingle.scene import synthetic

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests/report"))
import browsers  # noqa: E402

TURNS = [[(0, 5), (11, 16)], [(3, 9), (14, 20)], [(7, 13), (17, 20)]]

if __name__ == "__main__":
    made = synthetic.scene(talkers=3, channels=4, seconds=20)
    times = np.arange(made.mixture.shape[1]) / made.rate
    gates = [
        sum(np.clip(20 * np.minimum(times - a, b - times), 0, 1) for a, b in own) for own in TURNS
    ]
    mixture = made.mixture - np.sum(made.images * (1 - np.array(gates))[:, None], axis=0)
    with tempfile.TemporaryDirectory() as folder:
        soundfile.write(path := Path(folder, "meeting.wav"), mixture.T, made.rate)
        unmingle.separate_file(
            path, output=Path(folder, "out"), array=made.microphones, report=True
        )
        with browsers.chromium(os.environ, None) as browser:
            size = {"width": 1100, "height": 1190, "deviceScaleFactor": 0.8, "mobile": False}
            browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
            browser.get(Path(folder, "out/report.html").as_uri())
            browser.save_screenshot(ROOT / "docs/report.png")
