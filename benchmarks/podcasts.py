"""A microphone each: the gain over each person's own, beside an automatic mixer and FastMNMF2.

python podcasts.py SCENES [--count 8] [--mixer] [--fastmnmf FFT ...]
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from common import header, row
from scipy.ndimage import uniform_filter1d
from scipy.signal import ShortTimeFFT, get_window
from score import improvements, load

import unmingle

_MIXERS = [(seconds, exponent) for seconds in (0.02, 0.1) for exponent in (0.5, 1, 2)]


def default(mixture, rate):
    return unmingle.separate(mixture, rate).signals


def gain_sharing(seconds, exponent, mixture, rate):
    """Each microphone's gain is its share of all their levels, once those are trimmed alike."""
    powers = uniform_filter1d(mixture**2, round(seconds * rate)).clip(1e-20)
    levels = (powers / np.percentile(powers, 99, axis=1, keepdims=True)) ** exponent
    return mixture * levels / levels.sum(axis=0)


def fastmnmf(fft, mixture, _):
    """Every source at every microphone, of which the score picks each person's."""
    import pyroomacoustics as pra

    np.random.seed(0)  # noqa: NPY002
    transform = ShortTimeFFT(get_window("hann", fft), fft // 4, 1)
    images = pra.bss.fastmnmf2(transform.stft(mixture).T.copy(), n_iter=100, mic_index="all")
    images = transform.istft(images.transpose(0, 3, 2, 1), k1=mixture.shape[1])
    return images.reshape(-1, mixture.shape[1])


def alone(signals, talkers, facts):
    """Return the worst plain SNR of a person while nobody else has spoken for 0.3 s."""
    speaking = np.zeros(talkers.shape, bool)
    for marks, turns in zip(speaking, facts["turns"], strict=True):
        for start, end in turns:
            marks[round(start * facts["rate"]) : round((end + 0.3) * facts["rate"])] = True
    tracks, only = signals[(talkers @ signals.T).argmax(axis=1)], speaking & (speaking.sum(0) == 1)
    powers = np.sum((talkers * only) ** 2, axis=1), np.sum(((tracks - talkers) * only) ** 2, axis=1)
    return 10 * np.log10(np.divide(*powers).min())


def measure(name, system, scenes):
    gains, plain = [], []
    for mixture, talkers, facts in scenes:
        signals = system(mixture, facts["rate"])
        gains.append(improvements(signals, talkers, mixture, facts["own"])[0].mean())
        plain.append(alone(signals, talkers, facts))
    row(name, f"{np.mean(gains):.1f}", f"{min(plain):.1f}", " ".join(f"{g:.1f}" for g in gains))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenes", type=Path)
    parser.add_argument("--count", type=int, default=8)
    parser.add_argument("--fastmnmf", type=int, nargs="+", help="run only it, at these sizes")
    parser.add_argument("--mixer", action="store_true", help="run only the automatic mixer")
    args = parser.parse_args()
    every = [load(each) for each in sorted((args.scenes / "podcast").iterdir())[: args.count]]
    header("System", "Gain", "Worst SNR alone", "Scenes")
    for size in args.fastmnmf or ():
        measure(f"FastMNMF2, {size}", partial(fastmnmf, size), every)
    for setting in _MIXERS * args.mixer:
        measure("Mixer, {} s, power {}".format(*setting), partial(gain_sharing, *setting), every)
    if not (args.fastmnmf or args.mixer):
        measure("unmingle", default, every)
