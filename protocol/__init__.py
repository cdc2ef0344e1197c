"""The PDPP Collection Profile: its messages, its manifest and the rules of a run."""
