"""Work is counted, since timing it would depend on the machine."""

import cProfile


def calls_in(function, *arguments):
    """How many functions, Python's and built-in, are called on the way."""
    with cProfile.Profile() as profile:
        function(*arguments)
    return sum(entry.callcount for entry in profile.getstats())
