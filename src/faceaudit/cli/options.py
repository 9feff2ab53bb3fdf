"""Declare the options that several commands share, and turn their values into parts of a study."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from faceaudit.data.images.framing import Crop, Resize

Options = dict[str, Any]
FILE = click.Path(exists=True, dir_okay=False, resolve_path=True)


def given(options: Options, *names: str) -> Options:
    """Return those of the named options that the user gave."""
    return {name: options[name] for name in names if options.get(name) is not None}


def as_name(text: str, otherwise: str) -> str:
    """Return text in a form that may name a data set or a model."""
    return re.sub(r"[^A-Za-z0-9_.+-]+", "_", text).strip("_.+-")[:60] or otherwise


def option(*names: str, default: Any = None, **details: Any) -> Callable[..., Any]:
    """Return an option that takes one value. It refuses a second, where click would drop the first."""

    def only_value(context: click.Context, parameter: click.Parameter, values: tuple[Any, ...]) -> Any:
        if any(value != values[0] for value in values):
            raise click.UsageError(f"{names[0]} is given {len(values)} times with different values; give it once")
        return values[0] if values else default

    return click.option(*names, multiple=True, callback=only_value, **details)


def together(*options: Callable[..., Any]) -> Callable[..., Any]:
    """Return one decorator for several options."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for each in reversed(options):
            command = each(command)
        return command

    return decorate


def numbers(text: str) -> list[float]:
    """Return the numbers in a list with commas."""
    return [click.FLOAT(part) for part in text.split(",")]


def words(text: str) -> list[str]:
    """Return the words in a list with commas."""
    return [word.strip() for word in text.split(",")]


MODEL_HELP = (
    "A name from the catalogue, an .onnx, .pt2 or .yaml file, ARCHITECTURE:CHECKPOINT, timm:NAME, torchvision:NAME, "
    "transformers:NAME or module:function."
)
people = option("--people", type=FILE, help="A table of people: `identity`, and their attributes.")
faces = together(
    click.argument("faces"),
    people,
    option("--aligned/--no-aligned", help="Whether the images are finished crops, to be resized only."),
    option("--detector", type=FILE, help="A local YuNet file, in place of the download."),
)
models = click.option("--model", multiple=True, help=f"{MODEL_HELP} Repeat it to compare others with the first.")
network = together(
    option(
        "--size", metavar="N|HxW", help="The model's input, as one side or height x width, if its file does not say."
    ),
    option("--output", help="Which of the model's outputs to use: NAME or N, or N:START:STOP for a slice."),
    option("--crop", type=click.Choice(get_args(Crop)), help="How faces are framed for the model."),
    option("--resize", type=click.Choice(get_args(Resize)), help="The resampler.  [default: the model's, or bilinear]"),
    option("--device", help="auto, cpu, cuda or cuda:N.  [default: auto]"),
)
preprocessing = together(
    option("--color", type=click.Choice(["rgb", "bgr"], case_sensitive=False), help="The model's channel order."),
    option("--mean", type=numbers, help="Subtracted from 0..255 pixels: one value, or three with commas."),
    option("--std", type=numbers, help="What the pixels are then divided by."),
)
embeddings = click.option(
    "--embeddings", type=FILE, multiple=True, help="In place of a model: a .npy file with a row for each row of FACES."
)
predicted = click.option(
    "--predicted", multiple=True, help="In place of a model: the column of FACES with its predictions."
)
explain = click.option("--explain", is_flag=True, help="Also find which frequency bands the model relies on.")
mitigate = click.option("--mitigate", is_flag=True, help="Also try other thresholds against a gap in false matches.")
corruptions = click.option(
    "--corruptions", is_flag=True, help="Also find who loses most under blur, noise and the like."
)
quality = together(
    click.option("--quality", is_flag=True, help="Also find what is left of each gap at equal photo quality."),
    click.option("--covariate", multiple=True, help="The same, with a column of your own numbers beside. Repeatable."),
)
operating_point = together(
    option("--threshold", type=float, help="The score from which a pair matches."),
    option(
        "--fmr",
        type=float,
        help="Without --threshold, the false match rate to fit it to.  [default: by the data's size]",
    ),
)
audit = together(
    click.option(
        "--by",
        multiple=True,
        required=True,
        help="A column of groups; A+B for an intersection, age:18,30,50 for bands. Repeatable.",
    ),
    option("--tolerance", type=float, help="How much worse than the best a group may be.  [default: 0.25]"),
    click.option("--audit-anyway", is_flag=True, default=None, help="Give verdicts even if the set-up is broken."),
    click.option("--show-paths", is_flag=True, default=None, help="Name photos and people in the report and tables."),
    option("--title", help="The report's title."),
    option("--cores", type=click.IntRange(1), help="How many processor cores to use.  [default: all]"),
    option("--out", required=True, type=click.Path(path_type=Path), help="The folder for the report and tables."),
)
