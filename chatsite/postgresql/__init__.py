"""The database back end for PostgreSQL. Django looks for `base` in it."""
