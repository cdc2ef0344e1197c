"""Exports, dumps and chunk folders, read into the archive that Highwater manages for them."""
