"""What each audit and option costs, at a small size and at ten times as many people.

Each is run from nothing through the command line, and again through Snakemake on the study that the command wrote.
"Python" is the audit's measures alone, on the stored outputs and with the libraries already loaded. For an option,
the share that it adds to the audit without it stands in brackets; for `gate` and `report`, their share of the audit.

All inputs are generated. The model is a linear map, so an option's share is as large as it can be.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import chdir, redirect_stderr
from io import StringIO
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.further.age import estimates
from benchmarks.further.identification import searched_faces
from benchmarks.harness import timed
from benchmarks.scale import MODEL
from faceaudit import storage
from faceaudit.cli.report import redraw
from faceaudit.cli.workflow import PIPELINE, study_arguments
from faceaudit.config import AUDITS
from faceaudit.data.synthetic import PLANTED_BANDS, write_synthetic
from faceaudit.gate.decision import decide
from faceaudit.steps.measures import Measure


class Row(NamedTuple):
    """A command, its number of people at the small size, and the row that it adds to."""

    command: str
    people: int
    base: str | None = None


_SAVED = "verify saved.csv --by group --embeddings first.npy"
_PREDICTED = "classify ages.csv --predicted said --target adult"
_PHOTOS = "verify photos/faces.csv --by texture --model linear:build --color rgb --mean 0 --std 255 --size 112"
_AFTERWARDS = ("gate", "report")
ROWS = {
    "embeddings": Row(_SAVED, 150),
    "compared": Row(f"{_SAVED} --embeddings second.npy", 150, "embeddings"),
    "mitigate": Row(f"{_SAVED} --mitigate", 150, "embeddings"),
    "covariate": Row(f"{_SAVED} --covariate sharpness", 150, "embeddings"),
    "gate": Row("gate embeddings --baseline embeddings-again", 150, "embeddings"),
    "report": Row("report embeddings", 150, "embeddings"),
    "predicted": Row(f"{_PREDICTED} --by group", 3000),
    "people": Row(f"{_PREDICTED} --by site --people people.csv", 3000, "predicted"),
    "bands": Row(f"{_PREDICTED} --by true_age:16,30,50", 3000, "predicted"),
    "identify": Row("identify searched.csv --by group --embeddings searched.npy", 3000),
    "age": Row("age ages.csv --predicted estimate --target true_age --by group", 3000),
    "photos": Row(_PHOTOS, 30),
    "quality": Row(f"{_PHOTOS} --quality", 30, "photos"),
    "corruptions": Row(f"{_PHOTOS} --corruptions", 30, "photos"),
}


def write_inputs(times: int, seed: int) -> None:
    """Write every row's inputs into the working directory, for so many `times` its people."""
    random, people = np.random.default_rng(seed), {name: row.people * times for name, row in ROWS.items()}
    faces, vectors = searched_faces(seed, people["embeddings"] // 2, likeness=0.3)
    faces.assign(sharpness=random.random(len(faces))).to_csv("saved.csv", index=False)
    np.save("first.npy", vectors)
    np.save("second.npy", vectors + 0.2 * random.standard_normal(vectors.shape, np.float32))

    faces, vectors = searched_faces(seed, people["identify"] // 2)
    faces.drop(columns="enrolled").to_csv("searched.csv", index=False)
    np.save("searched.npy", vectors)

    ages = estimates(seed, people["age"] // 2)
    said, adult = (np.where(ages[column] >= 25, "older", "younger") for column in ("estimate", "true_age"))
    ages.assign(said=said, adult=adult).to_csv("ages.csv", index=False)
    known = ages[["identity"]].drop_duplicates()
    known.assign(site=random.choice(["North", "South"], len(known))).to_csv("people.csv", index=False)

    write_synthetic(Path("photos"), people=people["photos"] // len(PLANTED_BANDS), first=seed)
    Path("linear.py").write_text(MODEL)


def wait(program: str, *arguments: str, folder: Path = Path()) -> float:
    """Return the seconds that a command takes. A gate may say no, but nothing else may fail."""
    line = [Path(sys.executable).with_name(program), *arguments]
    done, seconds = timed(lambda: subprocess.run(line, cwd=folder, capture_output=True, text=True, check=False))
    if done.returncode and "faceaudit gate: failed" not in done.stdout:
        sys.exit(done.stdout + done.stderr)
    return seconds


def snakemake(folder: Path, *stale: str) -> float:
    """Return the seconds that Snakemake takes on a folder's study, once these of its parts are deleted."""
    for part in stale:
        shutil.rmtree(folder / part)
    profile = "--profile", str(PIPELINE / "profiles/local")
    return wait("snakemake", *study_arguments(folder / "study.yaml"), *profile, folder=folder)


def measure(folder: Path) -> None:
    """Make a finished audit's tables again, from the inputs and settings that they record."""
    with chdir(folder):
        made = map(storage.read_provenance, Path("work/measures").rglob("*.parquet"))
        for record in {each["settings"]["audit"]: each for each in made}.values():
            step, files = Measure(**record["settings"]), defaultdict(list)
            for file in map(Path, record["inputs"]):
                kind = file.parts[1]
                files["outputs" if kind in ("scores", "predictions", "estimates") else kind].append(file)
            files["outputs"] = files["outputs"] or files["embeddings"]
            AUDITS[step.audit](**step.options).measure(step.results(files))


def three_ways(name: str) -> tuple[float | None, ...]:
    """Return a row's seconds through the command line, Snakemake and Python."""
    arguments, audit = ROWS[name].command.split(), Path("embeddings")
    if name == "gate":
        return wait("faceaudit", *arguments), None, timed(lambda: decide(audit, baseline=Path(arguments[-1])))[1]
    if name == "report":
        outside = wait("faceaudit", *arguments), snakemake(audit, "figures")
        with redirect_stderr(StringIO()):
            return *outside, timed(lambda: redraw(audit / "study.yaml"))[1]
    for folder in filter(Path.exists, map(Path, (name, f"{name}-again"))):
        shutil.rmtree(folder)
    command, again = wait("faceaudit", *arguments, "--out", name), Path(f"{name}-again")
    again.mkdir()
    shutil.copy(f"{name}/study.yaml", again)
    return command, snakemake(again), timed(lambda: measure(again))[1]


def cell(seconds: float | None, share: float | None) -> str:
    return (
        "" if seconds is None else f"{seconds:.{1 + (seconds < 1)}f} s" + ("" if share is None else f" ({share:+.0%})")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(ROWS)}; by default all")
    parser.add_argument("--times", type=int, action="append", help="a multiple of the small size; by default 1 and 10")
    parser.add_argument("--runs", type=int, default=1, help="how often to run each row; the fastest counts")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if unknown := set(options.names) - set(ROWS):
        parser.error(f"there is no row '{unknown.pop()}'")
    chosen = {each for name in options.names or ROWS for each in (name, ROWS[name].base)}
    print("| row | people | command line | Snakemake | Python |\n|---|---|---|---|---|")
    for times in options.times or (1, 10):
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            write_inputs(times, options.seed)
            found: dict[str | None, tuple[float | None, ...]] = {None: (None,) * 3}
            for name in filter(chosen.__contains__, ROWS):
                runs = [three_ways(name) for _ in range(options.runs)]
                found[name] = tuple(None if None in way else min(way) for way in zip(*runs, strict=True))
                base = found[ROWS[name].base]
                if name in _AFTERWARDS:  # These add their whole time to the command's.
                    shares = [base[0] and (found[name][0] or 0) / base[0], None, None]
                else:
                    shares = [own and other and own / other - 1 for own, other in zip(found[name], base, strict=True)]
                cells = map(cell, found[name], shares)
                print(f"| {name} | {ROWS[name].people * times:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
