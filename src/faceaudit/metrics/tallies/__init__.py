"""Count what an audit saw, for the figures and the summary. Nothing here is judged."""
