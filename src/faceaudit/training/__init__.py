"""Train verifiers and classifiers in one loop, with the losses of both papers."""
