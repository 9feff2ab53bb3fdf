"""Turn data sets, as they are distributed, into face tables, pairs and aligned crops."""
