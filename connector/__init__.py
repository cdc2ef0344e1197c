"""The Slack connector: START in, JSONL out."""

__version__ = "0.3.0"
