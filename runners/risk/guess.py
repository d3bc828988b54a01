"""What a program that no table names may do, by its words. A guess only ever raises a rating."""

import re

from runners.risk.call import Call
from runners.risk.levels import DESTRUCTIVE
from runners.risk.values import shown

DELETING_VERB = re.compile(
    r"(?i)(--?)?([a-z\d]+[-_:.]){0,3}(rm|del|delete|remove|destroy|drop|purge|prune|wipe|erase|zap|truncate|uninstall|expunge"
    r"|decommission|terminate|teardown|autoremove|(delete|destroy|purge)[a-z]{4,})([-_:.][\w.-]+)?"
)
_RESTART = re.compile(r"(reboot|poweroff)([-_.][\w.-]+)?")
_OFTEN_WRAPPED = {"aws", "az", "gcloud", "openstack", "kubectl", "oc", "helm", "terraform", "psql", "mysql", "ceph"}
_TAKES_A_COMMAND = re.compile(r"(.*[-_])?(command|cmd|shell|exec|ssh)")


def guess(call: Call, words: list[str]) -> None:
    """It may change the files that it is given, be a wrapper, or name what it does in a verb."""
    for word in words:
        if "/" in word:
            call.alter(word)
    _wrapped(call, words)
    verbs = [word for word in words if not word.startswith("-")][:4]
    for word in [call.argv[0], *words[:3], *verbs]:
        name = word.rpartition("/")[2]
        if DELETING_VERB.fullmatch(name):
            call.note(DESTRUCTIVE, f"is not a known program, and {shown(name, 30)} suggests that it deletes data")
        elif _RESTART.fullmatch(name):
            call.note(DESTRUCTIVE, f"is not a known program, and {shown(name, 30)} suggests that it stops a machine")


def _wrapped(call: Call, words: list[str]) -> None:
    starts = [at for at, word in enumerate(words[:8]) if word in _OFTEN_WRAPPED]
    if words[:1] == ["rm"] and len(words) > 2:
        call.run(words)
    elif starts:
        call.run(words[starts[-1] :])
    elif any(map(_TAKES_A_COMMAND.fullmatch, words[:8])):
        for text in [word for word in words if " " in word][:1]:
            call.run_text(text)
