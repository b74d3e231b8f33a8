"""The files that users attach to messages.

`uploads` saves, attaches and removes them, and `storage` says where they are on disk. `extract`
identifies a file and prepares it for a model, with help from `pdf_text` and `pdf_pictures` for
PDFs. `older_pdfs` brings the PDFs of earlier releases up to date. `tables` finds a table's rows.
"""
