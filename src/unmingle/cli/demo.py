"""`unmingle demo`."""

from pathlib import Path

import click

import unmingle
from unmingle.cli import options


@click.command()
@options.output("write nothing")
@options.overwrite
def demo(output: Path | None, overwrite: bool) -> None:
    """Make a small scene, separate it and print the scores."""
    from unmingle.api.separation import in_memory
    from unmingle.io import audio
    from unmingle.io.index import REST
    from unmingle.io.results import ResultFolder
    from unmingle.pipeline.options import Options
    from unmingle.pipeline.run import separated
    from unmingle.scene import synthetic
    from unmingle.scene.talkers import labels_of

    folder = ResultFolder(output, overwrite) if output else None
    click.echo("Two synthetic talkers, two microphones 12 cm apart, a room with an RT60 of 0.25 s.")
    scene = synthetic.scene(talkers=2, channels=2, rt60=0.25)
    with separated(in_memory(scene.mixture, scene.rate), Options(talkers=2)) as done:
        (sounds,) = done.pieces()
    after = unmingle.score(sounds[:-2], scene.talkers, scene.mixture)
    assert after.before is not None

    click.echo(f"\n{'dB':<17}{'SDR':>8}{'SIR':>8}{'SAR':>8}{'SI-SDR':>8}")
    for talker in after.assignment.argsort():
        for when, scores in [("before", after.before), ("after", after)]:
            row = (scores.sdr, scores.sir, scores.sar, scores.si_sdr)
            label = f"{labels_of(done.talkers)[after.assignment[talker]]} {when}"
            click.echo(f"{label:<17}" + "".join(f"{column[talker]:8.1f}" for column in row))
    click.echo(f"\nSDR improvement: {after.improvement.sdr.mean():.1f} dB")
    if folder:
        folder.save(
            lambda: [sounds],
            scene.rate,
            done.talkers,
            done.facts(),
            [REST],
            {"mixture.wav": lambda path, _: audio.write(path, scene.mixture, scene.rate)},
        )
        click.echo(f"The mixture and the talkers are in {click.format_filename(folder.path)}.")
    else:
        click.echo("To listen, run it again with -o DIR.")
