"""Programs that run on the far end: one file each, standard library only, Python 3.8 or later."""
