"""The evidence ladder: what Aval's own checks saw on a tree, and what they did not."""
