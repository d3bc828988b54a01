"""Commands on a far end, a container or a server, over one channel that is held open."""
