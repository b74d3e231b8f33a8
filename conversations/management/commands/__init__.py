"""Commands for operators, one to a module.

They back up the data folder, check the models, compact and learn in bulk, create an API token,
import, export, rebuild the search index, and search.
"""
