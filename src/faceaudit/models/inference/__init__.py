"""Run a model over a crop store, using only those speed-ups that keep its outputs."""
