"""Everything that talks to Slack: slackdump, the Web API, and the credentials for both."""
