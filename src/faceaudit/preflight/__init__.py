"""Check a study before its run: its inputs, its cluster and its networks, and the time and disk that it needs."""
