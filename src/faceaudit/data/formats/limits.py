"""Set the largest inputs that faceaudit accepts. Each limit lies well above real use."""

MAX_FACES = 20_000_000
MAX_PAIRS = 50_000_000
MAX_COLUMNS = 2_000
MAX_GROUPS = 500
