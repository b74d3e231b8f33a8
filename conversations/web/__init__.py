"""Reaching the web. Everything here waits on the network, so call it through `in_web_thread`.

`download` gets an address's bytes and refuses private addresses, `pages` turns those into text, and
`search` asks the search service that an administrator connected.
"""
