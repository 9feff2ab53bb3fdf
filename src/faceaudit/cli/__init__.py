"""Define the command line. Each command imports what it needs when it runs, so that `--help` is instant."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from faceaudit.data.images.framing import Crop, Resize
from faceaudit.errors import UserError, shortage
from faceaudit.stopping import stop_on_signals


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if (line := shortage(error)) or isinstance(error, UserError | OSError):
                raise click.ClickException(line or str(error)) from None
            raise

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        stop_on_signals()
        return super().__call__(*args, **kwargs)


def _options(*options: Callable[..., Any]) -> Callable[..., Any]:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _numbers(context: click.Context, parameter: click.Parameter, text: str | None) -> list[float] | None:
    return None if text is None else [click.FLOAT(part, parameter, context) for part in text.split(",")]


_FILE = click.Path(exists=True, dir_okay=False, resolve_path=True)

_faces_and_model = _options(
    click.argument("faces"),
    click.option(
        "--model",
        required=True,
        help="A name from the catalogue, an .onnx file, ARCHITECTURE:CHECKPOINT, timm:NAME or module:function.",
    ),
    click.option("--size", type=int, help="The side of the model's input, if its file does not say."),
    click.option("--crop", type=click.Choice(get_args(Crop)), help="How faces are framed for the model."),
    click.option(
        "--resize", type=click.Choice(get_args(Resize)), help="The resampler.  [default: the model's, or bilinear]"
    ),
    click.option(
        "--aligned/--no-aligned", default=None, help="Whether the images are finished crops, to be resized only."
    ),
    click.option("--detector", type=_FILE, help="A local YuNet file, in place of the download."),
    click.option("--device", default="auto", show_default=True, help="auto, cpu, cuda or cuda:N."),
)
_preprocessing = _options(
    click.option("--color", type=click.Choice(["rgb", "bgr"], case_sensitive=False), help="The model's channel order."),
    click.option("--mean", callback=_numbers, help="Subtracted from 0..255 pixels: one value, or three with commas."),
    click.option("--std", callback=_numbers, help="What the pixels are then divided by."),
    click.option("--explain", is_flag=True, help="Also find which frequency bands the model relies on."),
)
_operating_point = _options(
    click.option("--threshold", type=float, help="The score from which a pair matches."),
    click.option(
        "--fmr",
        type=float,
        help="Without --threshold, the false match rate to fit it to.  [default: by the data's size]",
    ),
)
_audit = _options(
    click.option("--by", multiple=True, required=True, help="A column of groups; A+B for an intersection. Repeatable."),
    click.option("--tolerance", type=float, help="How much worse than the best a group may be.  [default: 0.25]"),
    click.option("--audit-anyway", is_flag=True, default=None, help="Give verdicts even if the set-up is broken."),
    click.option("--out", required=True, type=click.Path(path_type=Path), help="The folder for the report and tables."),
)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="faceaudit")
def main() -> None:
    """Find for whom a face model fails, how sure that is, and what the model relies on.

    FACES is a face table (CSV, Parquet or a workbook, with the columns path, identity and any attributes), or
    READER:FOLDER for a data set as distributed, such as lfw:data/lfw.
    """


@main.command()
@_faces_and_model
@_preprocessing
@click.option("--pairs", type=_FILE, help="The pairs to compare.  [default: the data set's list, or all pairs]")
@_operating_point
@_audit
def verify(**options: Any) -> None:
    """Audit a face verification model."""
    from faceaudit.cli import audits

    audits.verify(options)


@main.command()
@_faces_and_model
@_preprocessing
@click.option("--target", required=True, help="The column that the model predicts.")
@click.option("--classes", required=True, help="Its classes in the order of the model's outputs, with commas.")
@_audit
def classify(**options: Any) -> None:
    """Audit a classifier of faces."""
    from faceaudit.cli import audits

    audits.classify(options)


@main.command()
@click.argument("file", type=_FILE)
@click.option("--distance", is_flag=True, help="The scores are distances: a pair matches at or below the threshold.")
@_operating_point
@_audit
def scores(**options: Any) -> None:
    """Audit a file of verification scores.

    FILE has the columns score, genuine and attributes, and if possible identity_a and identity_b.
    """
    from faceaudit.cli import audits

    audits.scores(options)


@main.command()
@click.argument("study", type=click.Path(exists=True, path_type=Path))
def report(study: Path) -> None:
    """Redraw the figures and the report from STUDY/study.yaml and its tables alone."""
    from faceaudit.cli.report import redraw

    click.echo(redraw(study / "study.yaml" if study.is_dir() else study))


@main.command("check-model")
@_faces_and_model
@click.option("--target", help="For a classifier: the column that it predicts.")
@click.option("--classes", help="For a classifier: its classes in the order of its outputs, with commas.")
def check_model(**options: Any) -> None:
    """Find which scaling, framing and order of classes suit a model, on a sample of FACES."""
    from faceaudit.cli import check

    check.check_model(options)


@main.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--study", type=click.Choice(["demo", "open", "replication", "papers"]), default="demo", show_default=True
)
def init(folder: Path, study: str) -> None:
    """Write FOLDER/study.yaml to edit, and a Slurm profile beside it."""
    from faceaudit.cli import workflow

    click.echo(f"Wrote {workflow.init(folder, study)}")


@main.command("check")
@click.argument("study", type=click.Path(exists=True, path_type=Path))
@click.option("--profile", help="A Slurm profile. Its requests are put to the cluster, and the networks tried there.")
@click.option("--wait", type=click.IntRange(1), default=60, show_default=True, help="Seconds to wait for a node.")
def check_study(study: Path, profile: str | None, wait: int) -> None:
    """Check a study's data, weights and networks before a long run, and estimate its hours and disk."""
    from faceaudit.cli import preflight

    if not preflight.check(study / "study.yaml" if study.is_dir() else study, profile, wait):
        raise SystemExit(1)


@main.command(context_settings={"ignore_unknown_options": True})
@click.argument("study", type=click.Path(exists=True, path_type=Path))
@click.argument("options", nargs=-1, type=click.UNPROCESSED)
def run(study: Path, options: tuple[str, ...]) -> None:
    """Run a study file. Paths in it start at its folder, and OPTIONS go to Snakemake."""
    from faceaudit.cli import workflow

    workflow.run(study / "study.yaml" if study.is_dir() else study, options)
