"""From a request to a commit: the coder, the review mirror, the path policy and approval."""
