"""`unmingle live`."""

import os
import sys
from contextlib import nullcontext
from io import BufferedIOBase
from pathlib import Path
from typing import Any, cast

import click

import unmingle
from unmingle.cli import options
from unmingle.core.errors import InputError


@click.command()
@click.option(
    "--device",
    metavar="NAME|N",
    help="A sound device, or - for raw PCM on standard "
    "input.  [default: the default device at a terminal, else standard input]",
)
@click.option("--list-devices", is_flag=True, help="List the sound devices, and stop.")
@click.option("--rate", metavar="HZ", type=int, help="The input's.  [default: 16000 for a device]")
@click.option(
    "--input-channels",
    "width",
    metavar="N",
    type=click.IntRange(1, 1024),
    help="How many the input has.  [default: the array's, or the device's]",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["s16le", "s32le", "f32le"]),
    default="s16le",
    show_default=True,
    help="Of raw PCM, in and out.",
)
@options.channels
@options.option("playback")
@click.option("--talkers", metavar="N", type=int, help="The most who speak at once.  [default: 2]")
@options.array()
@options.toward
@click.option("--memory", metavar="SECONDS", type=float, help="Of speech to learn from.")
@click.option(
    "-o",
    "--output",
    metavar="DIR|-",
    type=click.Path(path_type=Path, allow_dash=True),
    help="A folder, or - for raw PCM on standard output.  [default: live-talkers]",
)
@click.option(
    "--events",
    metavar="FILE|-",
    type=click.Path(path_type=Path, allow_dash=True, dir_okay=False),
    help="Write a line of JSON as people start, move and stop.",
)
@options.overwrite
def live(
    device: str | None,
    list_devices: bool,
    rate: int | None,
    width: int | None,
    form: str,
    channels: list[int] | None,
    playback: list[int] | None,
    talkers: int | None,
    array: str | None,
    toward: tuple[float, ...],
    memory: float | None,
    output: Path | None,
    events: Path | None,
    overwrite: bool,
) -> None:
    """Separate sound as it arrives, until it ends or you press Ctrl-C."""
    from unmingle.io.index import array_facts
    from unmingle.io.results import ResultFolder
    from unmingle.live import session, sources

    if list_devices:
        for each in sources.devices():
            name, most = each["name"], each["max_input_channels"]
            click.echo(
                f"{each['index']}\t{name}\t{most} channels, {each['default_samplerate']:g} Hz"
            )
        return
    geometry = None if array is None else unmingle.load_array(array)
    if channels and playback:
        channels += [channel for channel in playback if channel not in channels]
    if geometry and not channels:
        width = width or (
            geometry.among[1] if geometry.among else len(geometry) + len(playback or ())
        )
    from_pipe = device == "-" or (device is None and not os.isatty(0))
    if from_pipe and (sys.stdin is None or os.path.samestat(os.fstat(0), Path(os.devnull).stat())):
        raise InputError(sources.NO_INPUT)
    found = {} if from_pipe else sources.device_named(device)
    if not from_pipe:
        rate, width = (
            rate or 16000,
            width or (max(channels) + 1 if channels else found["max_input_channels"]),
        )
    if not (rate and width):
        raise click.UsageError("Raw PCM does not say what it is. Give --rate and --input-channels.")
    rows = channels or list(range(width))
    if max(rows + (playback or [])) >= width:
        raise click.UsageError(f"The input has {width} channels. Pick from among those.")
    to_pipe = str(output) == "-"
    if to_pipe and os.isatty(1):
        raise click.UsageError("Raw PCM would fill the terminal. Pipe it on, or give a folder.")
    if to_pipe and str(events) == "-":
        raise click.UsageError("Standard output can take the audio or the events. Give one a file.")
    if events and str(events) != "-" and os.path.isfile(events) and not overwrite:  # noqa: PTH113
        raise InputError(f"{events} exists. Pass --overwrite, or choose another file.")
    folder = None if to_pipe else ResultFolder(output or Path("live-talkers"), overwrite)
    settings: dict[str, Any] = {} if memory is None else {"memory": memory}
    settings["playback"] = playback and [rows.index(channel) for channel in playback]
    stream = unmingle.Stream(rate, len(rows), talkers, geometry, toward or None, **settings)

    overruns = sources.Overruns()
    source = (
        nullcontext(sources.piped(cast(BufferedIOBase, sys.stdin.buffer), form, width))
        if from_pipe
        else sources.recording(found, rate, width, overruns)
    )
    with source as blocks:
        latency = f"{1000 * stream.latency:.0f} ms"
        click.echo(f"Listening, with {latency} of latency. Ctrl-C stops.", err=True)
        picked = (block[rows] for block in blocks)
        facts = array_facts(geometry)
        samples = session.run(stream, picked, overruns, folder or form, facts, events)
    click.echo(f"Separated {samples / rate:.1f} s, with {overruns.count} overruns.", err=True)
    if folder and samples:
        click.echo(f"The tracks are in {click.format_filename(folder.path)}.", err=True)
