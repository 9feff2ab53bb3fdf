"""Find a step by its name."""

from faceaudit.steps import age, classification, crops, data, measures, records, report, saved, tables, verification
from faceaudit.steps.base import Step

STEPS: dict[str, type[Step]] = {
    step.name(): step
    for module in (data, crops, verification, classification, age, saved, measures, tables, records, report)
    for name, step in vars(module).items()
    if Step in getattr(step, "__mro__", ()) and hasattr(step, "of") and not name.startswith("_")
}
