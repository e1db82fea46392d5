"""`Stream` in 10 ms blocks, beside oobss's online AuxIVA.

python streaming.py [separation] [movement] [endurance]
python streaming.py suites SCENES [SUITE ...]
python streaming.py timing SCENES

SCENES is a folder that ../shared/scenes.py and life.py have built.
"""

import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
from common import Scene, header, row, suite
from moving_scenes import MOVE_AT, moving
from scipy.signal import ShortTimeFFT, get_window
from score import improvements, load

import unmingle

SEED, SCENES = 2, 8
PEER_SETTINGS = list(product([0.032, 0.256], [0.98, 0.995]))  # frame seconds, forgetting
SUITES = ["walking", "noisy", "restless", "pauses", "visser", "circle"]


def streamed(scene, calls=None):
    stream = unmingle.Stream(scene.rate, len(scene.mixture), len(scene.talkers), scene.microphones)
    return in_blocks(stream, scene.mixture, calls)


def in_blocks(stream, audio, calls=None):
    pieces, size = [], round(stream.rate / 100)
    for start in range(0, audio.shape[1], size):
        began = time.perf_counter()
        pieces.append(stream.process(audio[:, start : start + size]))
        ([] if calls is None else calls).append(time.perf_counter() - began)
    return np.hstack([*pieces, stream.flush()])


def gain(scene, signals, start, end=None):
    span = slice(round(start * scene.rate), end and round(end * scene.rate))
    signals = signals[signals[:, span].any(axis=1)]  # an output with nobody on it has no SDR
    return improvements(signals[:, span], scene.talkers[:, span], scene.mixture[:, span])[0].mean()


def second_half(scene, signals):
    return gain(scene, signals, signals.shape[1] / scene.rate / 2)


def peer(scene, seconds, forgetting):
    """It returns one output for each microphone, and the best of those are scored."""
    from oobss import OnlineAuxIVA

    size = round(seconds * scene.rate)
    transform = ShortTimeFFT(get_window("hann", size), size // 2, 1)
    model = OnlineAuxIVA(len(scene.mixture), size // 2 + 1, forget=forgetting, inner_iter=2)
    frames = [model.partial_fit(frame) for frame in transform.stft(scene.mixture).T]
    return np.nan_to_num(transform.istft(np.array(frames).T, k1=scene.mixture.shape[1]))


def separation():
    header(
        "Scenes",
        "System",
        "Latency, ms",
        "SDR gain",
        "Worst scene",
        "Times real time",
        "99.9% of calls, ms",
    )
    suites = {
        "visser": suite("visser", SEED),
        "puck, 30 s": [moving(n, SEED)[1] for n in range(SCENES)],
    }
    for name, scenes in suites.items():
        calls = []
        gains = [second_half(scene, streamed(scene, calls)) for scene in scenes]
        latency = 1e3 * unmingle.Stream(scenes[0].rate, 2).latency
        cells = [f"{x:.1f}" for x in (latency, np.mean(gains), min(gains))]
        row(
            name,
            "unmingle",
            *cells,
            f"{0.01 / np.mean(calls):.0f}",
            f"{1e3 * np.quantile(calls, 0.999):.1f}",
        )
        best = {}
        for seconds, forgetting in PEER_SETTINGS:  # picked on one scene
            score = second_half(scenes[0], peer(scenes[0], seconds, forgetting))
            best[seconds] = max(best.get(seconds, (-np.inf,)), (score, forgetting))
        for seconds, (_, forgetting) in best.items():
            began = time.perf_counter()
            outputs = [peer(scene, seconds, forgetting) for scene in scenes]
            speed = sum(s.mixture.shape[1] / s.rate for s in scenes) / (time.perf_counter() - began)
            gains = list(map(second_half, scenes, outputs))
            row(
                name,
                "oobss",
                *[f"{x:.1f}" for x in (1e3 * seconds, np.mean(gains), min(gains), speed)],
                "",
            )


def movement():
    spans = [(-5, 0), (0, 3), (3, 5), (5, 7), (7, 10), (10, 15)]
    table = []
    for scenes in (moving(n, SEED) for n in range(SCENES)):
        outputs = [(scene, streamed(scene)) for scene in scenes]
        table.append(
            [[gain(*each, MOVE_AT + a, MOVE_AT + b) for a, b in spans] for each in outputs]
        )
    header("Seconds from the move", *[f"{a} to {b}" for a, b in spans])
    for label, gains in zip(
        ["Moved 30 degrees", "There all along"], np.mean(table, axis=0), strict=True
    ):
        row(label, *[f"{each:.1f}" for each in gains])


def endurance():
    """An hour: one scene again and again, between 30 s of faint noise and 60 s of zeros."""
    scene, rng = moving(1, SEED)[1], np.random.default_rng(0)
    stream, gains, peak = unmingle.Stream(scene.rate, 4, 3, scene.microphones), [], 0
    delay, orders = round(stream.latency * scene.rate), set()
    for _ in range(30):
        noise = 1e-3 * rng.standard_normal(scene.mixture.shape)
        output = stream.process(np.hstack([noise, 0 * noise, 0 * noise, scene.mixture]))
        peak = max(peak, np.abs(output).max())
        signals = np.pad(output[:, delay - scene.mixture.shape[1] :], [(0, 0), (0, delay)])
        each, order = scene.gains(signals)
        gains.append(each.mean())
        orders.add(tuple(order))
    print(
        f"\nGain, dB: second round {gains[1]:.1f}, least {min(gains[1:]):.1f}, last {gains[-1]:.1f}"
    )
    print(f"Orders of the outputs: {len(orders)}")
    print(f"Peak over the input's: {peak / np.abs(scene.mixture).max():.2f}")


def suites(folder, *names):
    """With the array and without it; eight microphones also beside every other one of them."""
    header("Suite", "Microphones", "Gain", "Worst scene", "Without the array")
    for name in names or SUITES:
        for step in (1, 2) if name == "circle" else (1,):
            table, widths = [], set()
            for mixture, talkers, facts in map(load, sorted(Path(folder, name).iterdir())):
                rate, mixture, array = facts["rate"], mixture[::step], facts["microphones"][::step]
                scenes = [
                    Scene(name, mixture, talkers, talkers, rate, each, None)
                    for each in (array, None)
                ]
                table.append([second_half(scene, streamed(scene)) for scene in scenes])
                widths.add(len(mixture))
            known, blind = np.transpose(table)
            cells = [f"{x:.1f}" for x in (known.mean(), known.min(), blind.mean())]
            row(name, ", ".join(map(str, sorted(widths))), *cells)


def timing(folder):
    header("Four microphones", "Times real time", "99.9% of calls, ms")
    for label, playback in [("Alone", None), ("With playback", 4)]:
        calls, channels = [], 5 if playback else 4
        for mixture, _, facts in map(load, sorted(Path(folder, "echo").iterdir())[:4]):
            array, rate = facts["microphones"], facts["rate"]
            stream = unmingle.Stream(rate, channels, 2, array, playback=playback)
            in_blocks(stream, mixture[:channels], calls)
        row(label, f"{0.01 / np.mean(calls):.0f}", f"{1e3 * np.quantile(calls, 0.999):.1f}")


if __name__ == "__main__":
    tables = {table.__name__: table for table in (separation, movement, endurance)}
    if sys.argv[1:2] in (["suites"], ["timing"]):
        globals()[sys.argv[1]](*sys.argv[2:])
    else:
        for wanted in sys.argv[1:] or tables:
            tables[wanted]()
