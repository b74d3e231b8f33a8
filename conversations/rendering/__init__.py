"""Turns conversations into HTML on the server, for live replies, stored pages and the admin.

- Turns: `turns` renders whole turns, and `live` adds HTML to the events of a running one.
  `receipts`, `shortfalls`, `learned` and `tool_sentences` prepare parts of a turn, and
  `continuations` joins code that runs across turns.
- Text: a model's text goes through `markdown` (with `markdown_habits`, `markdown_limits`, `maths`
  and `tables`), and a user's through `plain`. Both use `bidi` and `code`, whose `highlighting`
  runs in `highlighter_process`.
- Other views: `comparison`, `inspection`, `charts`, `findings`, `topics` and `editor_setups` each
  serve one view. `model_names` names a model's connection, and `ndjson` streams a response.
"""
