"""GitHub and GitLab, against stand-ins that follow their API documents. Gitea is tested for real elsewhere."""

from datetime import timedelta

import pytest

from runners.config.settings import Project
from runners.errors import Problem
from runners.repos import forge_address
from runners.repos.forges import Limited, Reference
from runners.repos.forges.api import marker_of
from tests.support.forges import TOKEN, GitHub, GitLab
from tests.support.forges.server import Refusal


@pytest.fixture(params=[GitHub, GitLab])
async def forge(request, tmp_path):
    async with request.param(tmp_path) as forge:
        yield forge


@pytest.fixture
def site(forge):
    site = forge.project("web", {"a.txt": "one\n"})
    site.repo.git("branch", "aval/x")
    site.repo.commit({"a.txt": "two\n"}, branch="aval/x")
    return site


@pytest.fixture
async def api(forge, site, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login someone password other\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    async with forge_address.connect(Project(**forge.settings("web")), TOKEN) as api:
        yield api


async def test_a_pull_request_is_opened_once_though_the_answer_is_lost(api, site, monkeypatch):
    def losing(*arguments):
        type(site).open(site, *arguments)
        raise Refusal(504, "Gateway timeout")

    monkeypatch.setattr(site, "open", losing)
    addresses = [await api.open_pull_request("aval/x", "main", "Title", "Report") for _ in range(2)]
    [pull] = site.pulls
    assert addresses == [pull.address] * 2 and (pull.title, pull.body, pull.base) == ("Title", "Report", "main")
    assert forge_address.number_in(pull.address) == 1


async def test_a_pull_request_is_read_through_its_life(api, site):
    assert await api.pull_request_of("aval/x", "main") is None
    pull = site.open("aval/x")
    first = await api.pull_request(1)
    assert (first.state, first.merge_commit) == ("open", None) and first == await api.pull_request_of("aval/x", "main")
    assert site.repo.text("rev-parse", first.head_ref) == first.head == pull.head and not first.is_from_fork
    merged = pull.merge()
    found = await api.pull_request_of("aval/x", "main")
    assert (found.state, found.merge_commit) == ("merged", merged)
    site.open("aval/x", fork=True)
    assert (await api.pull_request(2)).is_from_fork and (await api.pull_request_of("aval/x", "main")).number == 1
    with pytest.raises(Problem, match=r"has no pull request 3.*Check the number"):
        await api.pull_request(3)


async def test_comments_are_read_from_every_page_also_behind_one_that_is_unchanged(api, site):
    issue = site.issue("Totals are wrong", "By a cent")
    for count in (100, 1):
        for _ in range(count):
            issue.comment("Here too")
        found = await api.discussion(Reference(1))
        assert len({comment.id for comment in found.comments}) == len(issue.notes)
    assert (found.title, found.body, found.is_pull_request) == ("Totals are wrong", "By a cent", False)
    assert 304 in [call.status for call in site.forge.calls]


async def test_reviews_tell_place_verdict_and_rights_and_a_draft_is_not_one(api, site):
    pull = site.open("aval/x")
    pull.comment("Rename it", path="a.txt", line=1)
    pull.comment("", verdict="CHANGES_REQUESTED", by="stranger")
    pull.comment("Not sent yet", verdict="PENDING")
    found = (await api.discussion(Reference(1, is_pull_request=True))).comments
    assert {(each.body, each.path, each.line, each.verdict, await api.may_write(each)) for each in found} == {
        ("Rename it", "a.txt", 1, "", True),
        ("", "", None, "changes requested", False),
    }


async def test_a_marked_comment_is_posted_once_and_a_quotation_of_it_is_not_avals(api, site):
    pull = site.open("aval/x")
    assert len({await api.comment_once(1, "Findings", "r1") for _ in range(2)}) == 1
    pull.comment("\n".join(f"> {line}" for line in pull.notes[0].body.splitlines()))
    assert [marker_of(each) for each in await api.conversation(Reference(1, True))] == ["r1", None]


@pytest.mark.parametrize("is_fine_grained", [False, True])
async def test_the_latest_attempt_of_each_check_is_read_with_the_end_of_its_log(api, site, is_fine_grained):
    site.forge.is_fine_grained = is_fine_grained
    head = site.open("aval/x").head
    assert await api.checks(head, 1) == []
    site.check(head, "lint", "failed", log="old")
    site.check(head, "lint", "passed", log="")
    site.check(head, "tests", "failed", log="a line\n" * 50_000 + "10%\r100%\n\x1b[31massert 1 == 2\x1b[0m")
    site.check(head, "outside", "failed")
    checks = {check.name: check for check in await api.checks(head, 1)}
    assert {name: check.state for name, check in checks.items()} == {
        "lint": "passed",
        "tests": "failed",
        "outside": "failed",
    }
    log = await api.log(checks["tests"])
    assert log.startswith("a line\n") and "100%\nassert 1 == 2\n" in log and "cleanup" not in log and len(log) < 200_000
    assert await api.log(checks["outside"]) == ""
    assert [call.status for call in site.forge.calls].count(403) <= 1


@pytest.mark.parametrize("forge", [GitLab], indirect=True)
async def test_a_pipeline_on_a_trial_merge_counts_for_the_head(api, site):
    head = site.open("aval/x").head
    trial = site.repo.text("commit-tree", f"{head}^{{tree}}", "-p", "main", "-p", head, "-m", "A trial")
    site.check(trial, "tests", "failed", log="no")
    assert [check.state for check in await api.checks(head, 1)] == ["failed"]


async def test_changes_are_listed_back_to_a_time_and_no_further(api, site):
    first = site.open("aval/x")
    for number in range(2, 100):
        age = timedelta(minutes=number)
        site.items[number] = type(first)(**vars(first) | {"number": number, "updated": first.updated - age})
    found = await api.changed_since(first.updated - timedelta(minutes=40))
    assert [pull.number for pull in found] == list(range(1, 61))


async def test_a_limit_says_how_long_to_wait(api, forge):
    forge.wait_seconds = 17
    with pytest.raises(Limited) as raised:
        await api.pull_request(1)
    assert raised.value.seconds == 17
