"""The commands that run and maintain the site as a whole.

`serve` starts the server, `createsuperuser` extends Django's command to work on an empty database,
and `move_to_postgresql` copies the SQLite database into PostgreSQL. `invite` prints a one-time
link, and `changepassword` extends Django's command to lift a lockout.
"""
