"""The private work folder and the user's data folder. No other package reads or writes them.

`ledger.py` stores every hide, and `decisions.py` says which apply to a file.
"""
