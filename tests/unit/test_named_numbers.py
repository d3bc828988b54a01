"""Which words name an issue or a pull request, and which ask for a review."""

import pytest

from handlers import review_requests
from runners.repos.numbers import named_in

PULL = "https://git.example.com/acme/web/pulls/12"


@pytest.mark.parametrize(
    "text, named",
    [
        ("fix #12.", ["#12"]),
        ("see (#1, `#2`) and !3", ["#1", "#2", "pull request 3"]),
        (
            "Issue 12, issue#13, PR 14, pull request #15 and MR !16",
            ["#12", "#13", *(f"pull request {n}" for n in (14, 15, 16))],
        ),
        ("#12: the total is wrong", ["#12"]),
        ("acme/other#12, &#39; and https://example.com/page/#12", []),
        ("#12ab34, #007, #0 and #1234567890", []),
        ("it prints `color: #333` and\n```\n#1 of 2\n```", []),
        ("it is wrong!2 times, x=!1, issue 1.5, reissue 4", []),
        ("#0 a.php(3): f()\n#1 {main}\nas in #12", ["#12"]),
    ],
)
def test_numbers(text, named):
    assert list(map(str, named_in(text))) == named


@pytest.mark.parametrize(
    "text, may_be_colour",
    [("make the border #333", True), ("fix #333", False), ("the colour in #12", False), ("colour: issue 333", False)],
)
def test_a_colour(text, may_be_colour):
    [named] = named_in(text)
    assert named.may_be_colour == may_be_colour


@pytest.mark.parametrize(
    "text",
    [
        "review 12",
        "Review #12.",
        "review !12",
        "please review the pull request 12",
        "web review PR #12, please",
        "wbe: code review MR!12",
        f"review {PULL}",
        f"web@main review\n{PULL}/files#diff-1",
        "review https://gitlab.com/acme/group/web/-/merge_requests/12",
    ],
)
def test_a_review(text):
    assert review_requests.parse(text, ["Web"]).number == 12


@pytest.mark.parametrize(
    "text",
    [
        "review",
        "review the cart code and fix it",
        "review #12 and fix it",
        f"review {PULL} and port it",
        "review issue 12",
        "review https://git.example.com/acme/web/issues/12",
        "review https://example.com/style-guide",
        "address review 12",
        "don't review #12",
    ],
)
def test_a_request_to_a_coder(text):
    assert review_requests.parse(text, ["web"]) is None
