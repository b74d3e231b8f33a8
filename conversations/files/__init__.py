"""The files that users attach to messages.

- Keeping them: `uploads` saves, attaches and removes them, and `storage` says where they are on
  disk. `space` adds up what a user stores, and holds them to their limit.
- Reading them: `extract` identifies a file and hands it to a reader: `pdf`, `documents`,
  `web_pages` or `images`. `isolated` runs that in a subprocess, which is `reader_process`, and
  `info` is what comes back.
- PDFs: `pdf_text` gets a page's text, with `pdf_lines`, `pdf_order` and `pdf_annotations`.
  `pdf_pictures` finds the pages that are scans, and `older_pdfs` brings the PDFs of earlier
  releases up to date.
- Documents and web pages: `document_edits`, `superscripts` and `web_page_edits` edit them before
  they become Markdown. `omissions` finds what a document's Markdown leaves out.
- Using the text: `reading` gets part of it, and `tables` finds a table's rows.
"""
