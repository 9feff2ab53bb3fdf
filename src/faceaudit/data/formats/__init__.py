"""Read the file formats in which people keep tables, lists and packed images."""
