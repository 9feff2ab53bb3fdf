"""Gather every case. Importing a module of cases registers them."""

from tests.golden import audits, corruptions, data, further, networks
from tests.golden.cases import CASES

__all__ = ["CASES", "audits", "corruptions", "data", "further", "networks"]
