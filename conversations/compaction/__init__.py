"""Compaction replaces a conversation's oldest turns with a summary, in requests only.

`compactor` runs one compaction. `plan` chooses the turns, and `work` takes them from `reader` to
`summary_writer`, which asks the model about them in `pieces`. `backoff` waits out rate limits, and
`cuts` notices a request that the server cut short.

`steps` stores the summary so far. `quality` judges the result, partly by the `details` that it
kept, and `summaries` stores it. `bulk` compacts many conversations, and `report` prints that.
"""
