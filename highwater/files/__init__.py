"""People's files: their bytes, their download and their text. docs/files.md describes them."""
