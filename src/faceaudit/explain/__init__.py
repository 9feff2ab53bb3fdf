"""Explain what a model relies on, by frequency bands and by integrated gradients."""
