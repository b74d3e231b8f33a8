"""Reaches the web. Downloads and searches block, so call them through `in_web_thread`.

`download` gets an address's bytes and refuses private addresses, `pages` turns those into text, and
`search` asks the search service that an administrator connected.
"""
