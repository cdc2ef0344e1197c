"""Downloading the files that are only links."""
