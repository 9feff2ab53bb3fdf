"""Search for loss weights, alpha and the learning rate with Optuna (Akiba et al. 2019)."""

from collections.abc import Callable
from typing import NamedTuple

from faceaudit.models.spec import ModelSpec
from faceaudit.training.settings import LossWeights, Schedule, Search

RANDOM_TRIALS = 5


class Recipe(NamedTuple):
    """The settings of one classifier that a search may change."""

    spec: ModelSpec
    schedule: Schedule
    weights: LossWeights

    def values(self) -> dict[str, float]:
        """Return the searchable settings by name. Only a model with a weighted residual has an `alpha`."""
        alpha = {} if self.spec.options.get("alpha") is None else {"alpha": self.spec.options["alpha"]}
        return {"learning_rate": self.schedule.learning_rate, **self.weights.model_dump(), **alpha}

    def with_values(self, values: dict[str, float]) -> "Recipe":
        """Return a copy with some of `values()` replaced."""

        def among(*names: str) -> dict[str, float]:
            return {name: values[name] for name in names if name in values}

        return Recipe(
            self.spec.model_copy(update={"options": self.spec.options | among("alpha")}),
            self.schedule.model_copy(update=among("learning_rate")),
            self.weights.model_copy(update=among(*LossWeights.model_fields)),
        )


def search_ranges(recipe: Recipe, search: Search) -> dict[str, tuple[float, float]]:
    """Return the lowest and highest value of each setting to be searched. A loss whose weight is zero stays out."""
    ranges: dict[str, tuple[float, float]] = {}
    for name, given in recipe.values().items():
        if name == "learning_rate" and name in search.over:
            ranges[name] = given / 10, given * 10
        elif name == "alpha" and name in search.over:
            ranges[name] = min(0.1, given), max(0.9, given)
        elif name in LossWeights.model_fields and given and "weights" in search.over:
            ranges[name] = min(0.1, given), max(1.0, given)
    return ranges


def best_recipe(recipe: Recipe, search: Search, score: Callable[[Recipe], float], seed: int) -> Recipe:
    """Return the recipe with the highest `score` after `search.epochs` epochs. The first trial is `recipe` itself.

    The same seed and scores give the same trials, so a search that was killed retraces its steps.
    """
    ranges = search_ranges(recipe, search)
    if not search.trials or not ranges:
        return recipe
    import optuna

    short = recipe._replace(schedule=recipe.schedule.model_copy(update={"epochs": search.epochs}))

    def objective(trial: optuna.Trial) -> float:
        values = {name: trial.suggest_float(name, *ends, log=name == "learning_rate") for name, ends in ranges.items()}
        return score(short.with_values(values))

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.enqueue_trial({name: recipe.values()[name] for name in ranges})
    study.optimize(objective, n_trials=search.trials)
    return recipe.with_values(study.best_params)
