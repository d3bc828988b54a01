"""Programs that are sent to a container as source, and import nothing of Aval's."""
