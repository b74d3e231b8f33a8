"""Conversations in and out: imports, exports and forks. All pass through `records`."""
