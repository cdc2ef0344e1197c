"""The Slack connector: START in, JSONL out."""
