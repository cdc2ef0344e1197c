"""Signs that a source lacks time which it seems to cover."""
