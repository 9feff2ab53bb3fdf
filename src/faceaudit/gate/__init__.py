"""Decide from a finished audit's tables whether it passes, for a CI job."""
