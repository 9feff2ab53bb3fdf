"""Judge stored results: each audit is one class, with its options, tables, figures and sentences."""
