"""Chatsite's database back end for SQLite.

The ENGINE setting names this package, and Django loads `base.DatabaseWrapper` from it.
"""
