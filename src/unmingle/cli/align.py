"""`unmingle align`, and what the commands say about clocks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from unmingle.cli import options

_MOST_SLIPS = 5  # to name for one file


@click.command()
@options.files
@click.option(
    "-o",
    "--output",
    metavar="OUT.wav",
    required=True,
    type=click.Path(path_type=Path),
    help="The file to write.",
)
@options.channels
@click.option("--overwrite", is_flag=True, help="Replace OUT.wav if it exists.")
def align(
    files: tuple[Path, ...], output: Path, channels: list[int] | None, overwrite: bool
) -> None:
    """Bring the files of separate recorders in step, as the channels of one file.

    It is on the first file's clock, at the highest rate, and covers the time in which any recorder
    ran. `separate` does this by itself.
    """
    from unmingle.api.aligning import align_file
    from unmingle.io.index import damage_facts

    source, skew = align_file(files, output, channels, overwrite)
    numbers = channels or range(source.channels)
    facts = {"damaged": damage_facts(source.damaged), **skew.facts(numbers, source.rate)}
    options.show_troubles(facts)
    show_clocks(facts | {"inputs": [each.facts() for each in source.inputs]}, always=True)


def show_clocks(facts: Mapping[str, Any], always: bool = False) -> None:
    """Say how the files were moved: on standard error if they were, or `always` as the output."""
    inputs, lines = facts["inputs"], []
    if always or len({(each["start"], each["ppm"]) for each in inputs}) > 1:
        for each in inputs:
            line = f"{each['file']}\tstarts at {each['start']:.3f} s, clock {each['ppm']:+.1f} ppm"
            click.echo(click.format_filename(line), err=not always)
    for each in inputs:
        for time, lost in each["slips"][:_MOST_SLIPS]:
            what = "lacks {} at {}" if lost > 0 else "has {} at {} that the first file lacks"
            size = f"{abs(lost):.1f} s" if abs(lost) >= 1 else f"{1000 * abs(lost):.1f} ms"
            lines.append(f"{each['file']} {what.format(size, f'{time:.1f} s')}.")
        if (more := len(each["slips"]) - _MOST_SLIPS) > 0:
            lines.append(f"{each['file']} slips {more} more time{'s' * (more > 1)}.")
    for each in facts.get("skewed", []):
        size, way = 1000 * abs(each["seconds"]), "late" if each["seconds"] > 0 else "early"
        lines.append(f"Channel {each['channel']} was {size:.0f} ms {way}, and is now in step.")
    for line in lines:
        click.echo(click.format_filename(line), err=True)
