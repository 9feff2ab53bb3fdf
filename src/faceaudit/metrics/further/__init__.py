"""Measure what lies beyond one-to-one error rates: their causes and cures, search, and age estimation."""
