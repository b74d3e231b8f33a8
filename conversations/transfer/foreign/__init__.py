"""Converts other products' exports to Chatsite's records.

`chatgpt`, `claude` and `open_webui` each have `recognises(entry)` and `convert(entry)`. They read
an entry's messages into nodes, which `tree` groups into turns. None of these formats has a
specification, so every field is read through `loose`, which tolerates missing and mistyped values.

`documents` rebuilds the documents that a model wrote beside a conversation. `chatgpt_extras` finds
those, with reports and generated files, in ChatGPT's export.
"""
