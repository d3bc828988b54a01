"""Teams: their settings, who may do what, and what must stay secret."""
