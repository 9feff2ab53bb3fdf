"""What a user waits for, through Snakemake, the command line and Python. Run it in a checkout, with the test data."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import timed

CHECKOUT = Path(__file__).parents[1]


def wait(what: str, folder: Path, *command: object) -> None:
    program, *arguments = map(str, command)
    line = [Path(sys.executable).with_name(program), *arguments]
    _, seconds = timed(lambda: subprocess.run(line, cwd=folder, check=True, capture_output=True))
    print(f"| {what} | {seconds:.1f} s |", flush=True)


def main() -> None:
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

        print("| wait | time |\n|---|---|")
        wait("`faceaudit --help`", folder, "faceaudit", "--help")
        wait("Snakemake's own start, `snakemake --version`", folder, "snakemake", "--version")
        snakemake = ("snakemake", "--snakefile", CHECKOUT / "Snakefile", "--profile", CHECKOUT / "profiles/local")
        wait("A dry run of config.yaml", folder, *snakemake, "-n", "--configfile", CHECKOUT / "config.yaml")
        model = ("--model", data / "models/sface.onnx", "--color", "rgb", "--mean", 0, "--std", 1)
        verify = ("faceaudit", "verify", "faces.csv", *model, "--detector", data / "models/yunet_n_dynamic.onnx")
        wait("`verify` on 50 faces", folder, *verify, "--by", "gender", "--out", "audit")
        wait("The same again, with nothing to do", folder, *verify, "--by", "gender", "--out", "audit")
        figure = next((folder / "audit/figures").glob("errors_*.pdf"))
        figure.unlink()
        wait("One figure", folder / "audit", *snakemake, f"figures/{figure.name}", "--configfile", "study.yaml")
        wait(
            "`scores` on 24,000 pairs", folder, "faceaudit", "scores", "scores.csv", "--by", "group", "--out", "scores"
        )
        code = "import pandas, faceaudit.metrics as m; m.verification_metrics(pandas.read_csv('scores.csv'), ['group'])"
        wait("The same measures in a new Python process", folder, "python", "-c", code)
        subprocess.run(
            [Path(sys.executable).with_name("faceaudit"), "init", folder / "demo"], check=True, capture_output=True
        )
        wait("The demo", folder, "faceaudit", "run", "demo")


if __name__ == "__main__":
    main()
