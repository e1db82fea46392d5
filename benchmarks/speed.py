"""Times the engine beside the fastest peers, in one process.

python speed.py [auxiva] [ilrma] [gradient] [default] [wpe] [waveform] [growth] [command]
"""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from itertools import product
from pathlib import Path

import numba
import numpy as np
import pyroomacoustics as pra
import rivals
import torch
from common import geometric_mean, header, row, seconds, seconds_per_iteration, suite
from corpus import DATA
from ssspy.bss.fdica import NaturalGradLaplaceFDICA
from ssspy.bss.ilrma import GaussILRMA
from ssspy.bss.iva import NaturalGradLaplaceIVA

import unmingle
from unmingle.core import threads, tiles
from unmingle.core.stft import Stft
from unmingle.kernels.simd.compiler import FASTMATH
from unmingle.kernels.simd.grids import local_reals, reals
from unmingle.kernels.simd.lanes import LANES
from unmingle.scene import synthetic

LENGTHS = [(150, 2049), (500, 1025), (2000, 1025)]  # frames, bins
SHAPES = [(channels, *length) for channels in (2, 3, 4, 6, 8) for length in LENGTHS]
FEW_SHAPES = [(channels, *length) for channels in (2, 4, 8) for length in LENGTHS[:2]]
WIDE = (16, 500, 1025)


def spectra(channels, frames, bins):
    """Return a random mixture of sources whose level changes from frame to frame."""
    rng = np.random.default_rng(0)
    sources = rng.standard_normal((bins, channels, 2 * frames), np.float32).view(np.complex64)
    sources *= rng.gamma(1, 1, (channels, frames)).astype(np.float32) + 0.05
    mixing = rng.standard_normal((bins, channels, 2 * channels), np.float32).view(np.complex64)
    return (mixing + 2 * np.eye(channels, dtype=np.float32)) @ sources


@numba.njit(nogil=True, fastmath=set(FASTMATH))
def _multiply_add(array, rounds):
    values, held = reals(array), local_reals(12)
    for k in range(12):
        held[k] = values[k]
    for _ in range(rounds):
        for k in range(12):
            held[k] = held[k] * values[12] + values[13]
    for k in range(12):
        values[k] = held[k]


def multiply_add_limit(rounds=20_000_000):
    """Return the multiply-adds per second of all cores, on registers alone."""
    arrays = [tiles.reals(14) for _ in range(threads.count())]
    taken = seconds(lambda: threads.for_each(lambda array: _multiply_add(array, rounds), arrays), 5)
    return len(arrays) * rounds * 12 * LANES / taken


def compare(method, peers_for, shapes, share=False):
    limit, ratios, inclusive = multiply_add_limit(), {}, {}
    titles = ["Channels, frames, bins", "unmingle, ms", "With set-up", "Fastest peer, ms", "Ratio"]
    header(*titles, *["Share of limit"] * share)
    for shape in shapes:
        mixture = spectra(*shape)
        run = partial(unmingle.demix, mixture, method)
        ours, whole = seconds_per_iteration(run, 50, 5), seconds(partial(run, 50)) / 50
        few = int(5e7 / mixture.size)  # enough that a stall in a peer's set-up does not count
        theirs, name = min(
            (seconds_per_iteration(peer, few, 2), name) for name, peer in peers_for(mixture).items()
        )
        ratios[shape], inclusive[shape] = theirs / ours, theirs / whole
        channels = shape[0]
        # Products, weighted sums and output powers; the small solves are not counted.
        work = (channels**2 + 6 * channels + 2) * mixture.size
        cells = [f"{1e3 * ours:.2f}", f"{1e3 * whole:.2f}", f"{1e3 * theirs:.1f} {name}"]
        cells += [f"{ratios[shape]:.0f}", *[f"{work / ours / limit:.0%}"] * share]
        row(", ".join(map(str, shape)), *cells)
    for title, table in [("per iteration", ratios), ("with our set-up over 50", inclusive)]:
        usual = [ratio for shape, ratio in table.items() if shape[0] <= 8]
        print(
            f"{method}, {title}: geometric mean {geometric_mean(usual):.0f}, least {min(usual):.0f}"
        )
    print(f"Multiply-add limit: {limit / 1e9:.0f} billion a second")


def auxiva():
    def peers_for(mixture):
        by_frame, channels = mixture.transpose(2, 0, 1).copy(), mixture.shape[1]
        tensor = torch.from_numpy(mixture.swapaxes(0, 1).copy())
        return {
            "pyroomacoustics": lambda n: pra.bss.auxiva(by_frame, n_iter=n, proj_back=False),
            "torchiva IP": lambda n: rivals.torchiva().AuxIVA_IP(n, n_src=channels)(tensor),
            "torchiva ISS": lambda n: rivals.torchiva().T_ISS(n, n_src=channels)(tensor),
        }

    compare("auxiva", peers_for, [*SHAPES, WIDE], share=True)


def ilrma():
    def peers_for(mixture):
        by_frame, by_channel = mixture.transpose(2, 0, 1).copy(), mixture.swapaxes(0, 1).copy()

        def ssspy(n):
            model = GaussILRMA(
                2, spatial_algorithm="ISS", record_loss=False, scale_restoration=False
            )
            return model(by_channel, n_iter=n)

        return {
            "pyroomacoustics": lambda n: pra.bss.ilrma(by_frame, n_iter=n, proj_back=False),
            "ssspy ISS": ssspy,
        }

    compare("ilrma", peers_for, FEW_SHAPES)


def gradient():
    for method, peer in [("ng-iva", NaturalGradLaplaceIVA), ("infomax", NaturalGradLaplaceFDICA)]:

        def peers_for(mixture, peer=peer):
            options = {"record_loss": False, "scale_restoration": False}
            options |= {"permutation_alignment": False} if peer is NaturalGradLaplaceFDICA else {}
            by_channel = mixture.swapaxes(0, 1).copy()
            return {"ssspy": lambda n: peer(**options)(by_channel, n_iter=n)}

        compare(method, peers_for, FEW_SHAPES)

    header("Method", "Channels", "Whole run, ms", "Of which alignment")
    for method, channels in product(["fastica", "infomax"], [2, 4, 8]):
        audio = synthetic.scene(channels, channels, 10).mixture
        run = partial(unmingle.separate, audio, 16000, channels, method=method)
        whole, bare = (seconds(partial(run, align=align), 5) for align in ("auto", "none"))
        row(method, channels, f"{1e3 * whole:.0f}", f"{1 - bare / whole:.0%}")


def default():
    import peers

    header(
        "Channels",
        "`separate`, s",
        "FastMNMF2, s",
        "Ratio",
        "Per iteration: `fastmnmf`, ms",
        "FastMNMF2, ms",
        "Ratio",
    )
    for name in ("binaural", "puck", "circle"):
        scene = suite(name, 3, 1)[0]
        ours = seconds(partial(unmingle.separate, scene.mixture, scene.rate), 3)
        mixture = Stft(4096).analyse(scene.mixture).filtered()
        by_frame, talkers = mixture.transpose(2, 0, 1).copy(), len(scene.talkers)
        theirs = seconds(partial(peers.separate, "fastmnmf2", 4096, scene.mixture, talkers), 1)
        our_step = seconds_per_iteration(
            partial(unmingle.demix, mixture, "fastmnmf", talkers=talkers), 50
        )
        their_step = seconds_per_iteration(
            partial(pra.bss.fastmnmf2, by_frame, talkers, n_components=8), 3, 1
        )
        row(
            len(scene.mixture),
            f"{ours:.2f}",
            f"{theirs:.1f}",
            f"{theirs / ours:.0f}",
            f"{1e3 * our_step:.2f}",
            f"{1e3 * their_step:.0f}",
            f"{their_step / our_step:.0f}",
        )


def wpe():
    from nara_wpe.wpe import wpe_v6, wpe_v8

    header("Channels", "`wpe`, ms", "nara_wpe, ms", "Ratio", "Difference, dB")
    for name in ("binaural", "puck", "circle"):
        mixture = Stft(512).analyse(suite(name, 3, 1)[0].mixture).filtered()
        ours = seconds(partial(unmingle.wpe, mixture))
        theirs = min(seconds(partial(version, mixture), 1) for version in (wpe_v6, wpe_v8))
        expected = wpe_v8(mixture.astype(complex))
        error = 20 * np.log10(
            np.linalg.norm(unmingle.wpe(mixture) - expected) / np.linalg.norm(expected)
        )
        row(
            mixture.shape[1],
            f"{1e3 * ours:.0f}",
            f"{1e3 * theirs:.0f}",
            f"{theirs / ours:.0f}",
            f"{error:.0f}",
        )


def _peer_waveforms(audio, fft):
    """Return each peer's whole path, with the quickest transform that it can use."""
    tensor, window, channels = torch.from_numpy(audio), torch.hann_window(fft), len(audio)

    def through(separate):
        transformed = torch.stft(tensor, fft, fft // 4, window=window, return_complex=True)
        return torch.istft(separate(transformed.contiguous()), fft, fft // 4, window=window)

    def pyroomacoustics(transformed):
        return torch.from_numpy(pra.bss.auxiva(transformed.numpy().T.copy(), n_iter=50).T)

    return {
        "pyroomacoustics": partial(through, pyroomacoustics),
        "torchiva IP": partial(through, rivals.torchiva().AuxIVA_IP(50, n_src=channels)),
        "torchiva ISS": partial(through, rivals.torchiva().T_ISS(50, n_src=channels)),
    }


def waveform(fft=4096):
    header("Channels", "Seconds", "unmingle, ms", "Fastest peer, ms", "Ratio")
    for channels, duration in [(2, 4), (2, 10), (2, 60), (4, 10), (8, 10)]:
        audio = synthetic.scene(channels, channels, duration).mixture.astype(np.float32)
        run = partial(
            unmingle.separate, audio, 16000, channels, method="auxiva", fft=fft, iterations=50
        )
        ours = seconds(run, 7)
        theirs, name = min(
            (seconds(peer, 2), name) for name, peer in _peer_waveforms(audio, fft).items()
        )
        row(
            channels,
            duration,
            f"{1e3 * ours:.1f}",
            f"{1e3 * theirs:.0f} {name}",
            f"{theirs / ours:.0f}",
        )


def growth():
    header("Method", "Channels", "Seconds", "Time, s", "Peak memory over the spectra's")
    for method, settings in [
        ("auxiva", {"iterations": 50}),
        ("auto", {}),
    ]:
        for channels, duration in [(2, 20), (2, 200), (8, 10), (8, 100)]:
            audio = synthetic.scene(2, channels, duration).mixture.astype(np.float32)
            run = partial(unmingle.separate, audio, 16000, 2, method=method, **settings)
            tracemalloc.start()
            run()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            row(
                method,
                channels,
                duration,
                f"{seconds(run, 1):.2f}",
                f"{peak / (16 * audio.size):.1f}",
            )


def command():
    program = [Path(sys.executable).with_name("unmingle")]
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}
        run = partial(subprocess.run, env=environment, check=True, capture_output=True)
        job = [*program, "separate", DATA / "recordings/sisec-two/mixture.wav"]
        job += ["-o", Path(folder, "out"), "--overwrite"]
        header("Command", "Seconds")
        row("`separate`, 10 s of stereo, first run", f"{seconds(lambda: run(job), 1):.1f}")
        row("the same, compiled", f"{seconds(lambda: run(job), 5):.2f}")
        row("`--help`", f"{seconds(lambda: run([*program, '--help']), 5):.2f}")


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    tables = {
        table.__name__: table
        for table in (auxiva, ilrma, gradient, default, wpe, waveform, growth, command)
    }
    for wanted in sys.argv[1:] or tables:
        tables[wanted]()
