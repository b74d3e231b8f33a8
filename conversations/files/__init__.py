"""The files that users attach to messages.

`uploads` saves, attaches and removes them, and `storage` says where they are on disk. `extract`
identifies a file and hands it to a reader: `pdf`, `documents`, `web_pages` or `images`. `isolated`
runs that in a subprocess, and `info` is what comes back. `older_pdfs` brings the PDFs of earlier
releases up to date. `reading` gets part of a file's text, and `tables` finds a table's rows.
`space` adds up what a user stores, and holds them to their limit.
"""
