"""Turn errors into intervals and verdicts, by resampling people."""
