"""Work out what a study covers. Every start runs this, so it imports nothing heavy."""
