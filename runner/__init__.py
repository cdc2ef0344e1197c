"""Runs any PDPP connector, holds it to its scope, and stores its records and state."""
