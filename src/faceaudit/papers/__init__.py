"""Hold what is particular to the two papers: their tables, figures, claims and published values."""
