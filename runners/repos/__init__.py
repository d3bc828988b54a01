"""Git on Aval's own machine: a project's origin, its mirror and its forge."""
