"""Text handling that both apps share. None of it depends on Django.

`decoding` turns a file's bytes into text, and `cleaning` makes text safe to store. `scripts` tells
a text's script and direction. `words` splits text into search terms, with help from `english`,
`hebrew` and `stop_words`. `analysis_process` does that in a subprocess for a long text.
`glossary` and `sounds` match a word to its translation or its spelling in the other script, for
Hebrew and English. `sentences` finds the user's own sentences in a message.
"""
