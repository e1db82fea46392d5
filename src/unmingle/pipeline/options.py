"""Every option, defined once for Python, the command and manifests.

It imports NumPy only when options are checked, since --help reads it too.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from unmingle.core import limits
from unmingle.core.errors import InputError

if TYPE_CHECKING:
    from unmingle.bss.fitting import Tally
    from unmingle.methods.base import Preset
    from unmingle.scene.geometry import Array

Caller = Literal["demix", "separate", "separate_file", "command"]
_FILES: tuple[Caller, ...] = ("separate_file", "command")
_SOUND: tuple[Caller, ...] = ("separate", *_FILES)
_MEMORY: tuple[Caller, ...] = ("demix", "separate")
_PYTHON: tuple[Caller, ...] = (*_MEMORY, "separate_file")
_ALL: tuple[Caller, ...] = (*_PYTHON, "command")


class About(NamedTuple):
    callers: tuple[Caller, ...]
    help: str
    metavar: str | None = None  # None for a flag
    kind: type = str
    within: tuple[float, float] = (0, math.inf)  # for a number


def _option(*about: Any, default: Any = None) -> Any:
    return field(default=default, metadata={"about": About(*about)})


@dataclass(frozen=True)
class Options:
    """What a user asked for. `of` builds it, and finds the mistakes that show without audio."""

    talkers: int | None = _option(
        _ALL, "How many speak; by default they are counted.", "N", int, (1, limits.MOST_CHANNELS)
    )
    array: "Array | None" = _option(
        _ALL, "A name from `unmingle arrays`, line:4:0.04, ring:6:0.0425 or a file.", "NAME|FILE"
    )
    toward: Any = _option(_SOUND, "Only the talker at each of these azimuths.", "DEG", list)
    channels: list[int] | None = _option(_FILES, "The channels to use, reference first.", "LIST")
    reference: int | Literal["nearest"] | None = _option(
        _ALL,
        "The microphone to hear talkers at. By default it is the first, or each one's nearest "
        "where people have their own.",
        "N|nearest",
    )
    playback: list[int] | None = _option(
        _SOUND, "A channel that holds what the device played, to cancel its echo.", "N"
    )
    offset: float = _option(_FILES, "Start this far in.", "SECONDS", float, default=0)
    duration: float | None = _option(
        _FILES, "Take only this much.", "SECONDS", float, (limits.SHORTEST_SECONDS, math.inf)
    )
    method: str = _option(
        _ALL,
        "auto, fastica, infomax, ng-iva, ng-iva-t, gc-iva, auxiva, ilrma, guided-ilrma, fastmnmf "
        "or cacgmm.",
        "NAME",
        default="auto",
    )
    effort: str | None = _option(_ALL, "Trade time for quality.", "fast|default|best")
    dereverb: bool = _option(_SOUND, "Dry talkers, without the room after 50 ms.", default=False)
    sounds: bool = _option(_SOUND, "Also a track for each source that is no talker.", default=False)
    guide: Any = _option(_SOUND, "Who speaks when. Tracks take those names.", "RTTM")
    fft: int | None = _option(_SOUND, "The frame length in samples, a multiple of 4.", "N", int)
    iterations: int | None = _option(
        _ALL, "Run exactly this many.", "N", int, (0, limits.MOST_ITERATIONS)
    )
    block: float | None = _option(
        _FILES,
        "How much to separate at a time; by default 60.",
        "SECONDS",
        float,
        (limits.SHORTEST_BLOCK_SECONDS, math.inf),
    )
    report: bool = _option(_FILES, "Also write report.html, to listen and look.", default=False)
    save_filters: bool = _option(_FILES, "Also write filters.npz, for `apply`.", default=False)
    threads: int | None = _option(_PYTHON, "The most to use.", "N", int, (1, math.inf))
    seed: int = _option(_PYTHON, "The same seed gives the same result.", "N", int, default=0)
    start: Any = _option(_MEMORY, "Matrices (bins, talkers, channels) to begin from, or one.")
    track_cost: bool = _option(_MEMORY, "Record each iteration's cost in `costs`.", default=False)
    callback: Any = _option(_PYTHON, "Called with a `Step` after each iteration.")
    progress: Any = _option(
        ("separate_file",), "Called around each of several blocks: (seconds done, total or 0)."
    )
    choices: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, caller: Caller, **given: Any) -> "Options":
        """Check a caller's keywords. Those that name no option are the method's own choices."""
        from unmingle.core import checks
        from unmingle.io import arrays, rttm
        from unmingle.scene.talkers import checked_angles

        taken = taken_by(caller)
        choices = {name: value for name, value in given.items() if name not in taken}
        own = {name: value for name, value in given.items() if name in taken and value is not None}
        readers: dict[str, Callable[[Any], Any]] = {
            "array": arrays.load_array,
            "toward": lambda angles: checked_angles(angles, own.get("array")),
            "channels": checks.channel_list,
            "reference": lambda given: _reference(given, caller),
            "playback": arrays.playback_channels,
            "guide": rttm.checked,
            "fft": checks.fft_size,
        }
        for name, about in taken.items():
            if name in own and name in readers:
                own[name] = readers[name](own[name])
            elif name in own and about.kind in (int, float):
                check: Any = checks.whole if about.kind is int else checks.number
                own[name] = check(name, own[name], *about.within)
        if "channels" in own:  # the playback is read whether it was picked or not
            own["channels"] += [n for n in own.get("playback", []) if n not in own["channels"]]
        if "guide" in own and own.keys() & {"offset", "duration"}:
            own["guide"] = _cropped(own["guide"], own.get("offset", 0), own.get("duration"))
        options = cls(**own, choices=choices)
        if options.preset.needs_array() and options.array is None:
            raise InputError(
                f"Method {options.method} needs the microphones' positions. Give an array."
            )
        if options.guide and not options.staged:
            raise InputError(
                "A guide needs method auto, without fft, iterations or start. Drop those."
            )
        rttm.check_count(len(options.guide or ()), options.talkers)
        return options

    @cached_property
    def preset(self) -> "Preset":
        from unmingle import methods

        effort = {} if self.effort is None else {"effort": self.effort}
        return methods.build(self.method, {**self.choices, **effort})

    @property
    def staged(self) -> bool:
        """`auto` goes through several frame lengths, unless an option ties it to one."""
        tied = any(each is not None for each in (self.fft, self.iterations, self.start))
        return self.method == "auto" and not tied

    @property
    def count(self) -> int | None:
        """The number of talkers, where it was told or follows from a guide or the choices."""
        return self.talkers or len(self.guide or ()) or self.preset.implied_talkers()

    @property
    def ordered(self) -> bool:
        """Whether the user has set the order of the talkers."""
        return bool(self.guide or self.start is not None or self.preset.implied_talkers())

    @property
    def microphone(self) -> int:
        """The one that separation is scaled to, and at which the rest is taken."""
        return self.reference if isinstance(self.reference, int) else 0

    def tally(self) -> "Tally":
        """Return a fresh record for one run of the engine's stages."""
        from numpy.random import default_rng

        from unmingle.bss.fitting import Tally

        return Tally(default_rng(self.seed), self.callback, [] if self.track_cost else None)


def _reference(given: Any, caller: Caller) -> int | str:
    from unmingle.core import checks

    if isinstance(given, str) and caller != "demix":
        if given != "nearest":
            raise InputError(
                f'reference must be a microphone\'s number or "nearest", not {given!r}.'
            )
        return given
    return checks.whole("reference", given, 0, limits.MOST_CHANNELS - 1)


def _cropped(guide: Mapping[str, Any], offset: float, duration: float | None) -> dict[str, Any]:
    """A guide's times count from the start of the file, whatever stretch is taken."""
    moved = {name: (spans - offset).clip(0, duration) for name, spans in guide.items()}
    inside = {name: spans[spans[:, 0] < spans[:, 1]] for name, spans in moved.items()}
    if not any(map(len, inside.values())):
        raise InputError("The guide has no turn in this stretch. Check offset and duration.")
    return {name: spans for name, spans in inside.items() if len(spans)}


def taken_by(caller: Caller) -> dict[str, About]:
    """Return a caller's options, in the order of its help."""
    every = {each.name: each.metadata["about"] for each in fields(Options) if each.metadata}
    return {name: about for name, about in every.items() if caller in about.callers}


def documented(function: Any) -> None:
    """List the options of a public function in its docstring."""
    lines = [f"{name}: {each.help}" for name, each in taken_by(function.__name__).items()]
    lines.append('The method\'s own choices, such as `rule="ip2"`: see docs/methods.md.')
    function.__doc__ = "\n        ".join([f"{function.__doc__}\n    Options:", *lines])
