"""What Aval notices with nobody typing: the news of the pull requests that it opened."""
