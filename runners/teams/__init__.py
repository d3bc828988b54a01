"""A team's rules: who may do what, what it may spend, and which secrets are masked."""
