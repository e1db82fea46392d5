"""`unmingle locate` and `unmingle arrays`."""

import json
from pathlib import Path

import click

import unmingle
from unmingle.cli import options
from unmingle.scene.devices import DEVICES


@click.command()
@options.files
@options.array(required=True)
@options.option("talkers")
@options.channels
@options.option("playback")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, shaped like result.json.")
def locate(
    files: tuple[Path, ...],
    array: str,
    talkers: int | None,
    channels: list[int] | None,
    playback: list[int] | None,
    as_json: bool,
) -> None:
    """Say where each talker is, and when they speak.

    Azimuth is in degrees, anticlockwise from the array's +x axis.
    """
    from unmingle.io import audio
    from unmingle.io.index import FORMAT, array_facts, described
    from unmingle.pipeline.options import Options
    from unmingle.pipeline.run import separated
    from unmingle.scene.talkers import labels_of

    geometry = unmingle.load_array(array)
    with options.progress() as shown:
        asked = Options.of(
            "separate_file",
            talkers=talkers,
            array=geometry,
            channels=channels,
            playback=playback,
            effort="fast",
            reference=0,
            **shown,
        )
        with audio.opened(files, asked.channels) as source, separated(source, asked) as done:
            found, facts = done.talkers, done.facts()
    options.show_troubles(facts)
    if as_json:
        index = {"format": FORMAT, "talkers": list(map(described, found)), **array_facts(geometry)}
        click.echo(json.dumps(index, indent=2))
        return
    for label, talker in zip(labels_of(found), found, strict=True):
        click.echo(f"{label}\t{options.summary(talker)}")
    if not found:
        click.echo("Nobody speaks.")
    options.show_ambiguity(geometry.axis)


@click.command()
def arrays() -> None:
    """List the devices that --array knows by name."""
    click.echo(f"{'NAME':<19}{'DEVICE':<24}{'MICROPHONES':<19}PLAYBACK  UNCONFIRMED")
    for name, device in DEVICES.items():
        last = device.first + len(device.millimetres)
        channels = f"channels {device.first + 1}-{last} of {device.channels}"
        playback = ", ".join(str(channel + 1) for channel in device.playback)
        line = f"{name:<19}{device.title:<24}{channels:<19}{playback:<10}{device.unconfirmed}"
        click.echo(line.rstrip())
    click.echo(
        "\nNone has been checked on the hardware: try a talker at a known angle first.\n"
        "--array also takes line:COUNT:SPACING or ring:COUNT:RADIUS in metres, or a JSON, CSV,\n"
        "Acoular XML or NumPy file of positions."
    )
