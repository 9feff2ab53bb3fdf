"""Print as JSON what a model carries: `python -m faceaudit.models.libraries LIBRARY NAME REVISION`."""

import sys
from importlib import import_module

from faceaudit.errors import UserError

if __name__ == "__main__":
    library, name, revision = sys.argv[1:]
    try:
        print(import_module(f"faceaudit.models.libraries.from_{library}").carried(name, revision).model_dump_json())
    except UserError as error:
        sys.exit(str(error))
