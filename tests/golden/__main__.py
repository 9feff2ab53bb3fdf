"""Write the golden results and plans that are missing, and delete the results of superseded versions.

No file is overwritten, so a changed result can only be recorded under a new version.
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.golden.cases import as_text, file_of, superseded
from tests.golden.catalogue import CASES
from tests.golden.plan import PLANS, STUDIES, plan_of


def in_scratch(function, *arguments):
    with TemporaryDirectory() as folder:
        return function(Path(folder).resolve(), *arguments)


def create(file, text):
    file.parent.mkdir(exist_ok=True)
    with file.open("x") as stream:
        stream.write(text)
    print(f"Wrote {file.name}")


def main():
    named = os.environ.get("FACEAUDIT_TEST_DATA")
    real_data = Path(named).resolve() if named else None
    for subject, cases in CASES.items():
        if not (file := file_of(subject)).exists():
            if not real_data and any(case.real for case in cases.values()):
                sys.exit(f"{file.name} needs real faces: set FACEAUDIT_TEST_DATA.")
            create(file, as_text({name: in_scratch(case.compute, real_data) for name, case in cases.items()}))
    for file in superseded():
        file.unlink()
        print(f"Deleted {file.name}")
    for name in STUDIES:
        if not (file := PLANS / f"{name}.txt").exists():
            create(file, "".join(f"{line}\n" for line in in_scratch(plan_of, name)))


if __name__ == "__main__":
    main()
