"""What Slack's payloads mean. Nothing here reads or writes."""
