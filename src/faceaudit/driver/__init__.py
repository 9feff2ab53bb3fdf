"""Connect the rules to Snakemake, and guard finished work before and after a run."""
