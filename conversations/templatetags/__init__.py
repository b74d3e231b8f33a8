"""The app's template libraries.

`chat` has icons, numbers and text direction. `controls` says what pins and exclusion leave out, and
`search_by_meaning` has the notice beside search results. Those two query the database.
"""
