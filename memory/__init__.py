"""A user's memory: short notes about them, which the model is sent in their conversations.

`notes` reads and writes the current ones, and `memory_file` presents those as one text file,
whose `edits` are written in the short steps of `long_writes`.
`learned` stores facts with their evidence, and `topics` decides which of several is current.
`changes` makes a conversation's writes undoable, and `waiting` holds other notes until the user
keeps them. `deleting` removes notes, and `rejections` keeps them from being learned again.
`snapshots` keeps a forgotten note for a card's Undo, and `dictation` spares some notes the wait.
`relevance` compares notes with a text, and `listing` lists them for a model that asks.

`text` holds the text handling that the conversations app shares. This app imports nothing from that
one.
"""
