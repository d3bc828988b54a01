import pytest

from runners.risk import Level, Rule, rate

RULES = [
    Rule("systemctl restart shop-*", Level.SAFE),
    Rule("systemctl restart shop-db", Level.DESTRUCTIVE),
    Rule("/opt/bin/status *", Level.READ),
    Rule("rm -rf /*", Level.SAFE),
    Rule("git push *", Level.BLOCKED, "Releases go through CI."),
    Rule("cat /srv/customers/*", Level.RISKY),
]


@pytest.mark.parametrize(
    ("command", "level"),
    [
        ("sudo timeout 60 /usr/bin/systemctl restart shop-api", "safe"),
        ("for s in api web; do systemctl restart shop-$s; done", "safe"),
        ("/opt/bin/status", "read"),
        ("/opt/bin/status --all 'two words' | head", "read"),
        ("rm -rf /tmp/cache", "safe"),
        # A lowering rule matches the whole command, and only words that are known.
        ("systemctl restart shop-api nginx", "risky"),
        ("systemctl restart shop-$(hostname)", "risky"),
        ("systemctl restart shop-*", "risky"),
        ("/tmp/systemctl restart shop-api", "risky"),
        ('/opt/bin/status "$(cat f)"', "risky"),
        ("rm -rf /tmp/../srv/app", "destructive"),
        # The other parts still count.
        ("/opt/bin/status > /etc/motd", "risky"),
        ("/opt/bin/status $(reboot)", "destructive"),
        ("/opt/bin/status; reboot", "destructive"),
        ("LD_PRELOAD=/tmp/x.so /opt/bin/status", "risky"),
        # Nothing lowers what is blocked for everybody, and the strictest rule wins.
        ("rm -rf /etc", "blocked"),
        ("systemctl restart shop-db", "destructive"),
        # A raising rule is hard to walk around.
        ("git -C /srv/app push", "blocked"),
        ("bash -c '/usr/bin/git push origin'", "blocked"),
        ("systemctl restart shop-$(cat name)", "destructive"),
        ("git $(cat verb)", "blocked"),
        ("cat -n /srv/customers/list.csv", "risky"),
        ("git status", "read"),
    ],
)
def test_rules(command: str, level: str) -> None:
    assert rate(command, RULES).level is Level(level)


def test_the_reason_quotes_the_rule() -> None:
    assert rate("git push", RULES).reason == "`git push` is rated blocked by a team rule: Releases go through CI."


def test_a_rule_for_a_wrapper_does_not_lower_what_it_runs() -> None:
    assert rate("sudo reboot", [Rule("sudo *", Level.READ)]).level is Level.DESTRUCTIVE
