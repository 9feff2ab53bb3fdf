"""Draw the figures: each function takes result tables by name and returns a matplotlib figure."""
