"""Build, load and run face models, with their preprocessing."""
