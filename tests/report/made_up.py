"""Reports of results that were never separated, so that all about them is known."""

import numpy as np

from unmingle.io.results import ResultFolder
from unmingle.report import page

RATE = 16000


def report(folder, tracks, talkers, entries=(), array=None, rate=RATE, title="a.wav", **facts):
    """Write the page for `tracks`: the talkers', any sounds, the rest and the microphone.

    `entries` are added to those of the talkers in the index.
    """

    def write(path, index):
        for entry, more in zip(index["talkers"], entries, strict=False):
            entry |= more
        page.write(path, title, index, talkers, array, None)

    extras = [*(each["file"] for each in facts.get("sounds", [])), "rest.wav", page.MICROPHONE]
    ResultFolder(folder, False).save(
        lambda: [np.array(tracks, np.float32)], rate, talkers, facts, extras, {page.NAME: write}
    )
    return folder / page.NAME


def sweep(lane, seconds, rate=RATE):
    """Return a tone whose pitch tells its lane, and the time within the minute."""
    pitch = 300 + 700 * lane + 10 * (np.arange(seconds * rate) / rate % 60)
    return 0.01 * np.sin(2 * np.pi * np.cumsum(pitch) / rate)


def lane_and_time(sound, rate=RATE):
    """Read a stretch of a `sweep`, as of its middle."""
    pitch = np.abs(np.fft.rfft(sound * np.hanning(len(sound)), 4 * rate)).argmax() / 4
    lane, above = divmod(pitch - 250, 700)
    return int(lane), (above - 50) / 10
