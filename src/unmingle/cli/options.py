"""Options that several commands share, and their syntax."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from unmingle.pipeline.options import taken_by

if TYPE_CHECKING:
    from unmingle.scene.talkers import Talker

files = click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace an earlier result in DIR.")


def output(default: str) -> Any:
    return click.option(
        "-o",
        "--output",
        metavar="DIR",
        type=click.Path(path_type=Path),
        help=f"The folder to write to.  [default: {default}]",
    )


def parse_channels(_: click.Context, __: click.Parameter, text: str | None) -> list[int] | None:
    """Turn "1,3-5" into [0, 2, 3, 4]."""
    if text is None:
        return None
    channels: list[int] = []
    for piece in text.split(","):
        match = re.fullmatch(r"\s*([1-9]\d{0,3})\s*(?:-\s*([1-9]\d{0,3})\s*)?", piece)
        if not match:
            raise click.BadParameter(f"{text!r}. Count from 1, and write it like 2-5 or 1,3,4.")
        first, last = int(match[1]) - 1, int(match[2] or match[1]) - 1
        step = 1 if last >= first else -1
        channels += range(first, last + step, step)
    if len(set(channels)) < len(channels):
        raise click.BadParameter(f"{text!r} names a channel twice. Name each once.")
    return channels


def parse_reference(_: click.Context, __: click.Parameter, text: str | None) -> int | str | None:
    """Turn "2" into 1."""
    if text is None or (text := text.strip().lower()) == "nearest":
        return text
    if not re.fullmatch(r"[1-9]\d{0,3}", text):
        raise click.BadParameter(f"{text!r}. Give a microphone's number from 1, or nearest.")
    return int(text) - 1


def parse_playback(
    context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]
) -> list[int] | None:
    return parse_channels(context, parameter, ",".join(texts) if texts else None)


def _value(text: str) -> Any:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if "," in text or text.startswith("["):
        return [_value(piece.strip()) for piece in text.strip("[]").split(",")]
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def parse_settings(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    """Turn ("rule=ip2", "directions=30,90") into {"rule": "ip2", "directions": [30, 90]}."""
    settings = {}
    for text in texts:
        name, equals, value = map(str.strip, text.partition("="))
        if not (name and equals and value):
            raise click.BadParameter(f"{text!r}. Write it like rule=ip2.")
        settings[name] = _value(value)
    return settings


def option(name: str, **changes: Any) -> Any:
    """Return one of the pipeline's options as an option of a command."""
    about = taken_by("separate_file")[name]
    how: dict[str, Any] = {"help": about.help, "is_flag": True}
    if about.metavar:
        how = {"help": about.help, "metavar": about.metavar, "type": about.kind}
    if about.kind is list:
        how |= {"help": f"{about.help} Repeatable.", "type": float, "multiple": True}
    if name == "channels":
        how |= {"help": f"{about.help} From 1, like 2-5 or 3,1,2.", "callback": parse_channels}
    if name == "reference":
        how |= {"help": f"{about.help} From 1.", "callback": parse_reference}
    if name == "playback":
        text = f"{about.help} From 1. Repeatable."
        how |= {"help": text, "multiple": True, "callback": parse_playback}
    return click.option(f"--{name.replace('_', '-')}", **how | changes)


channels, toward = option("channels"), option("toward")


def array(required: bool = False) -> Any:
    return option("array", required=required)


def separation(command: Any) -> Any:
    """Add the options that say how to separate a recording."""
    command = click.option(
        "--set",
        metavar="KEY=VALUE",
        multiple=True,
        callback=parse_settings,
        help="A finer choice of the method, such as rule=ip2, or seed=1. Repeatable.",
    )(command)
    for name in reversed(taken_by("command")):
        command = option(name)(command)
    return command


ONE_RECORDING = click.command()(separation(lambda **_: None))


def arguments_of(given: dict[str, Any]) -> dict[str, Any]:
    """Turn the values of those options into arguments of `separate_file`."""
    from unmingle import methods

    settings = given.get("set", {})
    effort = {"effort": given["effort"]} if given.get("effort") else {}
    choices = {name: value for name, value in settings.items() if name != "seed"}
    methods.build(given.get("method") or "auto", choices | effort)
    return settings | {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in given.items()
        if name != "set" and value is not None and value is not False and value != ()
    }


def usual_output(files: Sequence[Path]) -> Path:
    return Path(f"{files[0].stem}-talkers")


@contextmanager
def progress() -> Iterator[dict[str, Any]]:
    """Yield the `progress` and `callback` that show a separation's course on standard error."""
    from tqdm import tqdm

    bars = [tqdm(desc="Separating", disable=None, leave=False)]

    def show(done: float, total: float) -> None:
        if len(bars) == 1:  # a long recording, whose progress a log should show too
            bars[0].close()
            layout = "{l_bar}{bar}| {n:.0f} of {total:.0f} s, {remaining} left" if total else None
            bars.append(tqdm(desc="Separating", total=total, unit="s", bar_format=layout))
        bars[1].total = total or None
        bars[1].update(done - bars[1].n)

    try:
        yield {"progress": show, "callback": lambda _: bars[0].update()}
    finally:
        bars[-1].close()


def summary(talker: "Talker") -> str:
    """Say in one line where a talker is and when they speak."""
    parts = [] if talker.azimuth is None else [f"azimuth {talker.azimuth:.0f} degrees"]
    parts += [] if talker.elevation is None else [f"elevation {talker.elevation:.0f}"]
    parts += [] if talker.confidence is None else [f"confidence {talker.confidence:.2f}"]
    spans = [f"{start:.1f}-{end:.1f} s" for start, end in talker.turns]
    more = f" and {len(spans) - 3} more times" if len(spans) > 3 else ""
    return ", ".join([*parts, f"speaks {' '.join(spans[:3])}{more}" if spans else "silent"])


def show_troubles(facts: dict[str, Any]) -> None:
    """Say on standard error what was wrong with the recording."""
    from unmingle.io.audio import Damage

    lines = [str(Damage(**entry, rows=())) for entry in facts["damaged"]]
    lines += [
        f"Left out channel {e['channel']} ({e['reason']})." for e in facts.get("left_out", [])
    ]
    lines += [f"Channel {n} is wired the other way round." for n in facts.get("inverted", [])]
    if facts.get("playback", {}).get("found") is False:
        lines.append("The microphones hold no echo of the playback within half a second of it.")
    lines += [
        f"From {start:g} to {end:g} s only one channel has sound: see rest.wav."
        for start, end in facts.get("unseparated", [])
    ]
    for line in lines:
        click.echo(click.format_filename(line), err=True)


def show_talkers(folder: Path, index: dict[str, Any], found: list["Talker"]) -> None:
    """Print each talker's file and summary."""
    for entry, talker in zip(index["talkers"], found, strict=True):
        channel = f"channel {entry['channel']}, " if entry.get("channel") else ""
        click.echo(f"{click.format_filename(folder / entry['file'])}\t{channel}{summary(talker)}")
    if index.get("reference_channel", 1) is None:
        click.echo(
            "Each talker is taken at their nearest microphone; --reference 1 takes the first."
        )
    if not found:
        click.echo(
            f"Nobody speaks. All of the sound is in {click.format_filename(folder / 'rest.wav')}."
        )
    for entry in index.get("sounds", []):
        click.echo(f"{click.format_filename(folder / entry['file'])}\tnot speech")


def show_ambiguity(axis: float | None) -> None:
    if axis is not None:
        click.echo(
            "A line of microphones cannot tell front from back: each talker may also be at "
            "the mirror image about that line."
        )
