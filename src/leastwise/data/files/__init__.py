"""This package reads files as people save them, with titles, notes and local number formats.

An untidy file gives the same result as its clean version, or an error that says why it cannot.
"""
