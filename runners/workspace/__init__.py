"""A project's environment and checkout in a container, for coders and checks alike, and the pool of idle ones."""
