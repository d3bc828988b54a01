"""A chat page on loopback that speaks Slack's protocol to the unchanged bot."""
