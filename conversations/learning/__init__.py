"""Learns notes from what users typed. The model points at sentences, and code quotes them.

`learner` does one step: `unread` loads the user's own sentences in some turns,
`candidates` picks the notes to show, `question` asks the model, `answer` reads what it says, and
`checks` (with `screening`) decides what may be stored. `memory.learned` stores it.

`reader_model` says which model may read a conversation, and `lease` keeps a user to one step at a
time. `background` runs steps for idle conversations, and `bulk` for a whole history.
"""
