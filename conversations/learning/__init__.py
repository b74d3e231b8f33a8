"""Learns notes from what users typed. The model points at sentences, and code quotes them.

`learner` does one step: `unread` loads the user's own sentences in some turns, `candidates` picks
the notes to show, `question` words the request, `asking` sends it, `answer` reads the reply, and
`checks` (with `screening`) decides what may be stored. `memory.learned` stores it.

`reader_model` says which model may read a conversation, and `lease` keeps a user to one step at a
time. `queue` holds the conversations that wait to be read. `background` runs steps for those that
are due, and `bulk` for a whole history. `forecast` estimates what that would cost.
"""
