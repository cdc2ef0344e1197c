"""The PDPP Collection Profile: its messages, its manifest and the rules of a run."""

# Of Highwater as a whole. It is here because every package imports this one.
__version__ = "0.3.0"
