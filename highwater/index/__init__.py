"""The search index, in the store's own database.

A message's `terms` are one text, and whether it matches is decided by looking for pieces of that
text. FTS5 and GIN only pick the messages that are worth looking at. So the two stores match the
same messages, and rank them alike.
"""
