"""Simulations of the further audits. Each module's `calibrate` returns shares of runs, by what they show."""

AUDITS = ("mitigation", "quality", "corruptions", "identification", "age")
