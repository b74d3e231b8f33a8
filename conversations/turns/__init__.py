"""A turn, from the user's message until the reply is stored.

`start` stores the message, and `runner` runs the turn in the background. `agent` calls the model,
`draft` holds the reply and emits its events, and `saver` saves it through `persistence`.

- Around each request: `budget` fits it, with `compacting` to make room. `responses` checks the
  answer, `citations` finds its web pages, and `observing` learns about the model from it.
- Features of a turn: `approvals`, `slash_commands` and `titles`.
- After a turn: `exclusion` keeps it out of requests, `erasure` erases what quotes a deleted one,
  and `unlearning` takes back what was learned from it.

`warming` loads the models' SDKs as the server starts.
"""
