"""The plumbing under the async code.

`threads` runs database work off the event loop, and `tasks` runs background tasks and loops.
`pubsub` delivers events to this process's watchers, and `relay` carries them to other processes.
`start_line` has turns that arrive together start in order.
"""
