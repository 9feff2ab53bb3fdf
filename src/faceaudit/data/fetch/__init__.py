"""Download open data sets and models into the cache."""
