"""Full-text search over a user's conversations and files, helped by embeddings if there are any.

Writing: `indexer` cuts text into `passages` and gives each a number from `keys`, on the `Shelf`
that groups one conversation's or file's passages. `embedder` stores their `vectors` and the user's
`vocabulary`. `catching_up` indexes the turns that were stored without their passages, and `reindex`
repairs the index.

Reading: `engine` takes a `query`, gets its `matches` from `backends`, scores them with `ranking`,
and loads the best as `hits`, which `snippets` shortens for display. `file_names` adds the attached
files whose names match. `periods` reads the dates in a query and `dated` finds their passages.
`overview` answers a question that has no subject, which is recognised by its `cue_words`.

By meaning: `query_embedder` compares a query with the `signatures` in memory and finds its
`near_words`. `meaning` then adds that, and the `priors`, to the ranking. `note_vectors` embeds
notes, and compares them with a text.

Recall: `relevant` decides what to send unasked, and `revisions` adds what changed it later.
"""
