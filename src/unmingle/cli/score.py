"""`unmingle score`."""

import json
import math
from pathlib import Path
from typing import Any

import click

import unmingle
from unmingle.core.errors import InputError, MissingExtra

_TITLES = {
    "sdr": "SDR",
    "sir": "SIR",
    "sar": "SAR",
    "si_sdr": "SI-SDR",
    "pesq": "PESQ",
    "stoi": "STOI",
}


@click.command()
@click.argument("folder", metavar="OUTPUT_DIR", type=click.Path(path_type=Path))
@click.option(
    "--reference",
    "references",
    metavar="FILE...",
    multiple=True,
    required=True,
    type=click.Path(path_type=Path),
    help="The true talkers: one in each channel of each file.",
)
@click.argument("more", metavar="", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--mixture",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="The recording, for the improvements.  [default: the sum of the result's tracks]",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def score(
    folder: Path,
    references: tuple[Path, ...],
    more: tuple[Path, ...],
    mixture: Path | None,
    as_json: bool,
) -> None:
    """Score a result against the true talkers.

    OUTPUT_DIR is a folder that `separate` wrote, or any folder with one WAV file for each talker.
    """
    from unmingle.io.index import tracks_in

    tracks, rest, own = tracks_in(folder)
    rest = None if mixture else rest
    estimates, names, rate = _channels([*tracks, rest] if rest else tracks)
    truth, labels, rate = _channels([*references, *more], rate)
    heard, channels = None, None
    if rest:
        heard, estimates, names = estimates.sum(axis=0), estimates[:-1], names[:-1]
    if mixture:
        heard = _channels([mixture], rate)[0]
        channels = [each if each < len(heard) else 0 for each in own] or None
    if not names:
        click.echo(f"{click.format_filename(folder)} has no talkers to score.", err=True)
    try:
        scores = unmingle.score(estimates, truth, heard, rate, channels)
    except MissingExtra as missing:
        click.echo(f"PESQ and STOI are left out. {missing}", err=True)
        scores = unmingle.score(estimates, truth, heard, channels=channels)

    tables = {"": scores.table()} | (
        {"improvement": scores.improvement.table()} if scores.before else {}
    )
    rows = [
        {"reference": label, "file": names[match] if match >= 0 else None} | _cells(tables, n)
        for n, (label, match) in enumerate(zip(labels, scores.assignment, strict=True))
    ]
    spare = [name for n, name in enumerate(names) if n not in scores.assignment]
    mean = _cells(tables, slice(None))
    if as_json:
        click.echo(
            json.dumps({"format": 1, "talkers": rows, "mean": mean, "spare": spare}, indent=2)
        )
        return
    click.echo("".join(f"{_TITLES[key]:>8}" for key in tables[""]))
    for row in rows:
        _show(row, f"{row['reference']}: {row['file'] or 'silent, or left without a track'}")
    _show(mean, "mean")
    for name in spare:
        click.echo(f"{name} matches no reference.")


def _channels(paths: list[Path], rate: int | None = None) -> tuple[Any, list[str], int]:
    """Return every channel of the files, padded to one length, with their names and rate."""
    import numpy as np

    rows, labels = [], []
    for path in paths:
        audio, own = unmingle.read(path)
        if own != (rate := rate or own):
            raise InputError(f"{path} is at {own} Hz and the tracks at {rate} Hz. Resample it.")
        name = click.format_filename(path.name)
        labels += [name + f" channel {n + 1}" * (len(audio) > 1) for n in range(len(audio))]
        rows += list(audio)
    longest = max(map(len, rows), default=0)
    return np.array([np.pad(row, (0, longest - len(row))) for row in rows]), labels, rate or 0


def _cells(tables: dict[str, dict[str, Any]], which: int | slice) -> dict[str, Any]:
    """Return one reference's scores, or the mean of several. What is unknown is None."""

    def value(column: Any) -> float | None:
        known = [float(x) for x in column[which].reshape(-1) if math.isfinite(x)]
        return round(sum(known) / len(known), 3) if known else None

    cells = {
        title: {key: value(row) for key, row in table.items()} for title, table in tables.items()
    }
    return cells.pop("") | cells


def _show(row: dict[str, Any], label: str) -> None:
    for cells, sign, text in [(row, "", label), (row.get("improvement"), "+", "  improvement")]:
        if cells:
            values = [cells[key] for key in _TITLES if key in cells]
            shown = ["-" if value is None else f"{value:{sign}.2f}" for value in values]
            click.echo("".join(f"{cell:>8}" for cell in shown) + f"  {text}")
