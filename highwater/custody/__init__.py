"""Getting history out of Highwater."""
