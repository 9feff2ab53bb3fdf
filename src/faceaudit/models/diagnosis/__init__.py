"""Find out whether a poor result comes from a model's set-up."""
