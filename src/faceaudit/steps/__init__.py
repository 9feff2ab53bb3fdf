"""Define what each rule computes: one class with its version, its settings and its work."""
