"""Run one job: in a process of its own, or forked from a server that holds its libraries."""
