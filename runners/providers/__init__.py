"""The model's endpoint: one call to it, what a failure means, and what a call costs."""
