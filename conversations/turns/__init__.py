"""A turn, from the user's message until the reply is stored.

`start` stores the message, and `runner` runs the turn in the background. `agent` calls the model,
`budget` fits each request, `draft` holds the reply and emits its events, and `saver` saves it
through `persistence`. The other modules each add one feature, such as `approvals` or `titles`.
"""
