"""What a user waits for, through Snakemake, the command line and Python. Run it in a checkout, with the test data."""

import compileall
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import click
import numpy as np
import pandas as pd

import faceaudit
from benchmarks.harness import timed
from faceaudit.cli.workflow import init

CHECKOUT = Path(__file__).parents[1]
FLOOR = 'rule touch:\n    output: "touched"\n    shell: "touch {output}"\n'


@dataclass
class Waits:
    """Times commands in one folder, and prints each as a row of a table."""

    folder: Path
    runs: int

    def row(self, what: str, *command: object, without: str | None = None) -> None:
        """Print a command's median time, also in Snakemake's starts. Each run begins `without` that path.

        Snakemake's start is timed before each run, since a machine's speed drifts.
        """
        units, times = [], []
        for _ in range(self.runs):
            if without:
                subprocess.run(["rm", "-rf", without], cwd=self.folder, check=True)
            units.append(self._seconds("snakemake", "--version"))
            times.append(self._seconds(*map(str, command)))
        print(f"| {what} | {median(times):.1f} s | {median(times) / median(units):.1f} |", flush=True)

    def _seconds(self, program: str, *arguments: str) -> float:
        line = [Path(sys.executable).with_name(program), *arguments]
        return timed(lambda: subprocess.run(line, cwd=self.folder, check=True, capture_output=True))[1]


@click.command(help=__doc__)
@click.option("--runs", type=click.IntRange(1), default=3, show_default=True, help="How often to time each wait.")
@click.option("--demos", type=click.IntRange(1), default=3, show_default=True, help="The same for the demo.")
def main(runs: int, demos: int) -> None:
    data = Path(os.environ["FACEAUDIT_TEST_DATA"]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        faces = pd.read_csv(data / "london/faces.csv", dtype=str).sort_values("identity").head(50)
        faces.assign(path=f"{data}/london/" + faces["path"]).to_csv(folder / "faces.csv", index=False)
        genuine = np.arange(24_000) % 2
        scores = {
            "score": np.random.default_rng(0).normal(genuine, 0.3),
            "genuine": genuine,
            "group": np.arange(24_000) // 6000,
        }
        pd.DataFrame(scores).to_csv(folder / "scores.csv", index=False)

        (folder / "floor.smk").write_text(FLOOR)
        # An installed package has its bytecode, and a checkout may not.
        compileall.compile_dir(Path(faceaudit.__file__).parent, quiet=1)

        print("| wait | time | in Snakemake's starts |\n|---|---|---|")
        waits = Waits(folder, runs)
        waits.row("Snakemake's own start, `snakemake --version`", "snakemake", "--version")
        local = ("--profile", CHECKOUT / "profiles/local")
        waits.row("A Snakefile that touches one file", "snakemake", "-s", "floor.smk", *local, without="touched")
        waits.row("`faceaudit --help`", "faceaudit", "--help")
        snakemake = ("snakemake", "--snakefile", CHECKOUT / "Snakefile", *local)
        waits.row("A dry run of config.yaml", *snakemake, "-n", "--configfile", CHECKOUT / "config.yaml")

        model = ("--model", data / "models/sface.onnx", "--color", "rgb", "--mean", 0, "--std", 1)
        options = ("--detector", data / "models/yunet_n_dynamic.onnx", "--by", "gender", "--out", "audit")
        verify = ("faceaudit", "verify", "faces.csv", *model, *options)
        waits.row("`verify` on 50 faces", *verify, without="audit")
        waits.row("The same again, with nothing to do", *verify)
        figure = f"figures/{next((folder / 'audit/figures').glob('errors_*.pdf')).name}"
        in_audit = replace(waits, folder=folder / "audit")
        in_audit.row("One figure", *snakemake, figure, "--configfile", "study.yaml", without=figure)

        audit = ("faceaudit", "scores", "scores.csv", "--by", "group", "--out", "scores")
        waits.row("`scores` on 24,000 pairs", *audit, without="scores")
        code = "import pandas, faceaudit.metrics as m; m.verification_metrics(pandas.read_csv('scores.csv'), ['group'])"
        waits.row("The same measures in a new Python process", "python", "-c", code)

        init(folder / "demo", "demo")
        replace(waits, runs=demos).row("The demo", "faceaudit", "run", "demo", without="demo/results")


if __name__ == "__main__":
    main()
