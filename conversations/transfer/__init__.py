"""Imports, exports and forks of conversations. All three pass through `records`, the export format.

Export: `exporter` and `serializers` turn rows into records, and `as_markdown` renders one to read.
Import: `importer` finds JSON files with `archive`, splits them with `entries`, makes records of
those with `converting` and `foreign`, stores the records with `writer` and `inserts`, and fills in
a `report`. `additions` adds what a repeated import has to turns that are already stored. `fork`
exports a branch and stores it again.
Memory: `notes` exports it, and `note_importer` imports it, checking quotations with `note_sources`.

`projects` both exports and imports projects. `fences` wraps text in a Markdown code block.
"""
