"""Test the papers' claims on a run's own results. docs/claims.md describes each test."""
