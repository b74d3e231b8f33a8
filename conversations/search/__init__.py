"""Full-text search over a user's conversations and files, helped by embeddings if there are any.

Writing: `indexer` cuts text into `passages` and gives each a number from `keys`, on the `Shelf`
that groups one conversation's or file's passages. `embedder` embeds them, and `reindex` repairs the
index. Reading: `engine` takes a `query`, gets the matches from `backends`, scores them with
`ranking` and `vectors`, and loads the best as `hits`, which `snippets` shortens for display.
`file_names` adds the attached files whose names match.
"""
