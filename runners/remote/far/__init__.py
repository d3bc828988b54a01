"""Programs that run on the far end: standard library only, Python 3.8 or later."""
