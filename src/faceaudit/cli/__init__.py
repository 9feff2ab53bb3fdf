"""Define the command line. Each command imports what it needs when it runs, so that `--help` is instant."""

import atexit
import gc
from pathlib import Path
from typing import Any

import click

from faceaudit.cli import options as shared
from faceaudit.cli.options import FILE, option, words
from faceaudit.errors import UserError, shortage
from faceaudit.stopping import stop_on_signals


class _Refusal(click.ClickException):
    exit_code = 2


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
        # A short command would spend a fifth of its time looking for garbage among the libraries' objects.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        return super().__call__(*args, **kwargs)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="faceaudit")
def main() -> None:
    """Find for whom a face model fails, how sure that is, and what the model relies on.

    FACES is a face table (CSV, Parquet or a workbook, with the columns path, identity and any attributes); a folder
    with a folder for each person; or READER:FOLDER for a data set as distributed, such as lfw:data/lfw.
    """


@main.command()
@shared.faces
@shared.models
@shared.embeddings
@shared.preprocessing
@shared.network
@option("--pairs", type=FILE, help="The pairs to compare.  [default: the data set's list, or all pairs]")
@shared.operating_point
@shared.explain
@shared.quality
@shared.corruptions
@shared.mitigate
@shared.audit
def verify(**options: Any) -> None:
    """Audit a face verification model."""
    from faceaudit.cli import audits

    audits.verify(options)


@main.command()
@shared.faces
@shared.models
@shared.predicted
@shared.preprocessing
@shared.network
@option("--target", required=True, help="The column that the model predicts.")
@option("--classes", type=words, help="The classes in the order of the outputs, unless the model names them.")
@shared.explain
@shared.quality
@shared.audit
def classify(**options: Any) -> None:
    """Audit a classifier of faces."""
    from faceaudit.cli import audits

    audits.classify(options)


@main.command()
@shared.faces
@shared.models
@shared.embeddings
@shared.preprocessing
@shared.network
@option(
    "--gallery",
    type=click.Path(exists=True, resolve_path=True),
    help="The faces to enrol.  [default: a photo of half the people]",
)
@option("--threshold", type=float, help="The score from which a search names someone.")
@option(
    "--fpir", type=float, help="Without --threshold, the false hit rate to fit it to.  [default: by the data's size]"
)
@shared.audit
def identify(**options: Any) -> None:
    """Audit a model that searches a gallery for a face."""
    from faceaudit.cli import audits

    audits.identify(options)


@main.command()
@shared.faces
@shared.models
@shared.predicted
@shared.preprocessing
@shared.network
@option("--target", required=True, help="The column of true ages, in years.")
@shared.audit
def age(**options: Any) -> None:
    """Audit an age estimator, whose output is an age or the scores of the ages 0, 1, 2 and so on."""
    from faceaudit.cli import audits

    audits.age(options)


@main.command()
@click.argument("file", type=FILE)
@shared.people
@click.option("--distance", is_flag=True, help="The scores are distances: a pair matches at or below the threshold.")
@option("--failed", type=float, help="The score that stands for a failed comparison, such as -1.")
@shared.operating_point
@shared.mitigate
@shared.audit
def scores(**options: Any) -> None:
    """Audit a file of verification scores.

    FILE has the column score; identity_a and identity_b, or else genuine; and attributes, unless --people has them.
    """
    from faceaudit.cli import audits

    audits.scores(options)


@main.command()
@click.argument("study", type=click.Path(exists=True, path_type=Path))
def report(study: Path) -> None:
    """Redraw the figures and the report from STUDY/study.yaml and its tables alone."""
    from faceaudit.cli.report import redraw

    click.echo(redraw(study / "study.yaml" if study.is_dir() else study))


@main.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@option(
    "--baseline",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="An earlier audit of the same faces.",
)
@click.option(
    "--max",
    "most",
    multiple=True,
    metavar="METRIC=VALUE",
    help="A limit for every group, such as fnmr=0.02. Repeatable.",
)
@click.option(
    "--min", "least", multiple=True, metavar="METRIC=VALUE", help="The same from below, such as accuracy=0.95."
)
@option(
    "--mitigation", metavar="METHOD", help="Check the rates under a method of --mitigate, such as common_threshold."
)
@click.option("--strict", is_flag=True, help="End with 3 if something is undecided.")
def gate(
    folder: Path,
    baseline: Path | None,
    most: tuple[str, ...],
    least: tuple[str, ...],
    mitigation: str | None,
    strict: bool,
) -> None:
    """End with 0 if the audit in FOLDER passes, 1 if it fails, and 2 if it cannot be checked.

    It fails on a broken set-up, a group that exceeds the tolerance, a value beyond a limit, and a rate that is
    significantly worse than the first model's or than in the baseline.
    """
    from faceaudit.gate.decision import decide
    from faceaudit.gate.limits import Limit

    try:
        limits = [Limit.parse("max", text) for text in most] + [Limit.parse("min", text) for text in least]
        decision = decide(folder, baseline=baseline, limits=limits, mitigation=mitigation, strict=strict)
    except UserError as error:
        raise _Refusal(str(error)) from None
    click.echo(decision.markdown())
    raise SystemExit(decision.status)


@main.command("check-model")
@shared.faces
@option("--model", required=True, help=shared.MODEL_HELP)
@shared.network
@option("--target", help="For a classifier: the column that it predicts.")
@option("--classes", type=words, help="For a classifier: its classes in the order of its outputs, with commas.")
@option("--ages", help="For an age estimator: the column of true ages.")
@option("--threshold", type=float, help="For a verifier: its threshold, to be saved with it.")
@option(
    "--save", type=click.Path(dir_okay=False, path_type=Path), help="A .yaml file for --model, with the best set-up."
)
def check_model(**options: Any) -> None:
    """Find which scaling, framing and order of classes suit a model, on a sample of FACES."""
    from faceaudit.cli import check

    check.check_model(options)


@main.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@option("--study", type=click.Choice(["demo", "open", "replication", "papers"]), default="demo", help="[default: demo]")
def init(folder: Path, study: str) -> None:
    """Write FOLDER/study.yaml to edit, and a Slurm profile beside it."""
    from faceaudit.cli import workflow

    click.echo(f"Wrote {workflow.init(folder, study)}")


@main.command("check")
@click.argument("study", type=click.Path(exists=True, path_type=Path))
@option("--profile", help="A Slurm profile. Its requests are put to the cluster, and the networks tried there.")
@option("--wait", type=click.IntRange(1), default=60, help="Seconds to wait for a node.  [default: 60]")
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
