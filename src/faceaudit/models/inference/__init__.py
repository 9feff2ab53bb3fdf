"""Run a model over a crop store, as fast as is faithful."""
