"""Works out what a model is sent for a turn.

Loading: `loader` reads the `inputs` of the next request from the database, under a `config`.
`history_loader` reads the summary, the `pins` and the turns, apart from any `backlog`. `quotations`
finds the `cards` in those that quote an excluded turn, and `decisions` what the user has kept,
discarded or undone of their changes to memory. `recall` and `elsewhere` find passages for the new
message, which `meaning` embeds.

Files: `file_loader` reads them, and `files` has the forms in which they are sent, such as
`samples`. `project_files` chooses the forms of a project's files. `earlier_files` brings back the
compacted ones that the message refers to, which `mentions` works out.

Building, without any I/O: `builder` assembles the request. `fitting` decides what gives way,
`layout` puts the `sections` in order, `passages` fills the room that is left, and `missing` names
what was left out. `history` puts past turns into a model's format. `results` shortens tool results,
and `searches` those of a provider's web search. `counting` compares estimates with real counts.

Recording: a `manifest` records what was sent. `recorded` writes one and reads a past request back
from it, with `quoted` for the passages of other conversations and `older_manifests` for the
requests of earlier releases.
"""
