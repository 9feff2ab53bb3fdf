"""Define the built-in networks."""
