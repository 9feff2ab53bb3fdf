"""Decode photos, find their faces and cut aligned crops."""
