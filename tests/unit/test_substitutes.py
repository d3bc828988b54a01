import pytest

from runners.servers.decision import does_the_work_of


@pytest.mark.parametrize(
    ("approved", "substitute", "expected"),
    [
        ("mkdir /srv/a/b", "mkdir /srv/a/b", True),
        ("mkdir /srv/a/b", "sudo mkdir -p /srv/a/b", True),
        ("touch /srv/a/f", "mkdir -p /srv/a && touch /srv/a/f", True),
        ("mkdir /srv/a/b", "mkdir -p /srv", False),
        ("mkdir /srv/a/b", "mkdir /srv/a/b || true", False),
        ("mkdir /srv/a/b", "mkdir --help /srv/a/b", False),
        ("mkdir /srv/a/b", "exit 0 && mkdir /srv/a/b", False),
        ("mkdir /srv/a && touch /srv/a/f", "touch /srv/a/f", False),
        ("pg_dump shop | gzip >b.gz", "touch b.gz", False),
    ],
)
def test_only_the_steps_own_command_completes_it_unasked(approved, substitute, expected):
    assert does_the_work_of(approved, substitute) == expected
