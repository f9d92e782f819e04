"""Adapters that are not built in: described in TOML, or written in Python.

A plan's `adapter` names one of its `[adapters.NAME]` tables, `mine.toml`, `mine.py:Mine`, or an installed package's
entry point in the group `deadheat.adapters`. A file's folder is not put on `sys.path`, so an adapter of several files
must be a package. A built-in adapter's name cannot be taken.
"""
