"""Works out what a model is sent for a turn.

`loader` reads the `inputs` of the next request from the database, helped by `recall`,
`elsewhere` and `file_loader`. `builder` fits those inputs into the token budget, without any I/O.
`history` and `files` put past turns and attachments into a model's format. A `manifest` records
what was sent, and `recorded` reads the inputs of a past request back from it, with `quoted` for the
passages of other conversations. `meaning` embeds the new message for the loader's searches.
`decisions` finds what the user has kept, discarded or undone of past turns' changes to memory.
"""
