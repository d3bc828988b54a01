"""What an outcome says when the proxy did not connect its command to a host, or a certificate was not trusted."""

from collections.abc import Callable

from runners import outbound
from runners.evidence.outcome import NETWORK, Outcome
from runners.sandbox import refusals


def explain(outcome: Outcome, refused: refusals.Refused, masked: Callable[[str], str]) -> None:
    """A failure of this kind says nothing lasting about the files, so it is not kept."""
    if refused:
        outcome.notes.append(masked(refusals.in_words(refused)))
    if outcome.ok:
        return
    has_no_results = not (outcome.cases or outcome.findings)
    if refused:
        outcome.will_recur = False
        # A tool may also try its maker's telemetry, and then fail for a fault in the files.
        is_the_cause = NETWORK.search(outcome.output) or any(host in outcome.output for host in refused)
        if has_no_results and is_the_cause:
            outcome.obstacle = masked(f"it could not connect to {refusals.listing(refused)}")
            outcome.remedy = refusals.remedy(refused)
            outcome.obstacle += f"; {outcome.remedy}"  # a report gives only the remedy for its lowest level
    elif has_no_results and outbound.UNTRUSTED.search(outcome.output):
        outcome.will_recur = False
        outcome.obstacle = "it did not trust the TLS certificate of a host; see `ca_bundle`"
        outcome.remedy = "set `ca_bundle` in aval.toml to a PEM file with the certificate of that host's authority"
