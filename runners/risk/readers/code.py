"""One-liners in general-purpose languages. They are risky, but for a few forms; some are plainly worse."""

import re

from runners.risk.call import Call
from runners.risk.levels import BLOCKED, DESTRUCTIVE, RISKY
from runners.risk.options import Arguments
from runners.risk.readers import wrappers
from runners.risk.values import DATA, known, steerable

_DELETES = re.compile(
    r"\b(rmtree|unlink(Sync)?|rm(dir)?Sync|rm_rf?|os\.remove|remove_tree|delete_all|destroy_all|drop_all|flushall"
    r"|dropDatabase|deleteMany|deleteOne|dropUser)\b|\.(drop|delete|remove|truncate)\(|(?i:\b(drop (table|database"
    r"|keyspace)|delete from|truncate table)\b)"
)
_WIPES = re.compile(r"""\b(?:rmtree|rm_rf|rmSync|remove_tree)\(? ?["']([^"']+)["']""")
_SHELLS_OUT = re.compile(r"""\b(?:system|popen|exec|execSync|shell_exec|run|call)\(? ?(?:"([^"]+)"|'([^']+)')""")
_FORK_BOMB = re.compile(r"fork(\(\))? while|(while|loop)\b.{0,20}\bfork\b", re.DOTALL)
_PERL_REGEX = r"(?:\\[^\n]|\$(?=[/|)])|\$\d|\(\?[:=!i]|\(\?<[=!]|(?!\(\?|\(\*)[^/\\$@\x01-\x07])*+"
_PERL_FILTER = re.compile(
    rf"""(?: \s | [;,.()] | == | \d+
      | s/{_PERL_REGEX}/{_PERL_REGEX}/[gimsx]*+(?!\w)
      | (?:(?<=if\ )|(?<=unless\ )|^)m?/{_PERL_REGEX}/i?(?!\w)
      | (?:print|say|if|unless|and|or|not|eq|ne|chomp|lc|uc|length|join|reverse|scalar|localtime|eof|BEGIN|END)\b
      | split(?=;) | @F\b(?![\[{{]) | \$[a-z]\w*+(?![\[{{(:'])(?:/\d+)*+ | [+{{}}] | =(?![A-Za-z~]) | >=?(?=\ ?\d)
      | \$(?:[\d_.]|F\[-?\d+\])(?![\w\[{{(])
      | "(?:\\[nt]|\$(?:[\d_]|[a-z]\w*+)(?![\[{{-])|[\w :,=-])*+"
    )*+""",
    re.VERBOSE,
)
_MONGO_QUERY = re.compile(
    r"""show\ (dbs|databases|collections)
      | db\.(adminCommand|runCommand)
        \((["']ping["']|{\ ?(ping|serverStatus|replSetGetStatus|listDatabases):\ ?1\ ?})\)(\.ok)?
      | (printjson\(|JSON\.stringify\()?(db|rs|sh)\.(\w+\.)?
        (serverStatus|stats|status|currentOp|version|hello|conf|isMaster|getCollectionNames|getIndexes|countDocuments
          |count|estimatedDocumentCount|(print|get)\w+Info|getBalancerState|isBalancerRunning|getProfilingStatus)
        \(([\w\ {}:,"'.]|\$(?:gte?|lte?|ne|all|exists)\b)*\)
        (\.(map|filter|find)\(\w+\ ?=>\ ?[\w.]+(\ ?[!=]==?\ ?["']?\w+["']?)?\) | \.\w+ | \[\d+\])*\)?;?""",
    re.VERBOSE,
)
_PARSES_FILE = re.compile(
    r"""import (json|yaml|sys|,| )+; ?(print\()?(json\.load|yaml\.safe_load)"""
    r"""\((open\(['"](?P<path>[\w./-]+)['"]\)|sys\.stdin)\)\)?(; ?print\(['"][\w ]*['"]\))?"""
)
_CHANGES_FILES = re.compile(
    r"""['"](>>?|[wa]b?\+?|r\+)['"]|(?i:write)|put_contents|unlink|remove|rename|copy|move|ch(mod|own)"""
)
_OPEN_TO_ALL = re.compile(r"(^|/)(tmp|shm|uploads?|media)/")
_QUOTED_PATH = re.compile(r"""['"]([/~][\w./@-]+)['"]""")


def rate_code(call: Call, code: str) -> None:
    if _FORK_BOMB.search(code):
        call.note(BLOCKED, "is a fork bomb")
    for path in _WIPES.findall(code):
        call.endanger(path, "deletes")
    if _DELETES.search(code):
        call.note(DESTRUCTIVE, "runs code that deletes data")
    call.note(RISKY, "runs code, which can do anything")
    if _CHANGES_FILES.search(code):
        for path in _QUOTED_PATH.findall(code):
            call.alter(path)
    for double, single in _SHELLS_OUT.findall(code):
        call.run_text(double or single)


def rate_task(call: Call, arguments: str) -> None:
    """The arguments of an Ansible module, which for the usual one are a command."""
    if re.search(r"\bstate=(absent|removed)", arguments):
        call.note(DESTRUCTIVE, "removes something from other machines")
    call.run_text(arguments)


def python(call: Call, arguments: Arguments) -> None:
    words = ["-m", "json.tool", *call.argv[2:]] if call.argv[1:2] == ["-mjson.tool"] else call.argv[1:]
    rest = words[2:]
    programs = arguments.values("-c")
    if len(words) == 2 and programs and (parses := _PARSES_FILE.fullmatch(programs[0])):
        call.show(parses["path"] or "")
    elif programs:
        rate_code(call, "\n".join(programs))
    elif words[:2] == ["-m", "pip"]:
        call.run(["pip", *rest])
    elif words[:2] == ["-m", "json.tool"] and len(rest) <= 1 and not re.search("[\x03-\x07]", "".join(rest)):
        call.show("".join(rest))
    elif not arguments.options and arguments.first_operand.rpartition("/")[2] == "manage.py":
        _application(call, *arguments.operands)
    else:
        rate_code(call, "" if call.stdin == DATA else call.stdin)


def perl(call: Call, arguments: Arguments) -> None:
    programs = arguments.values("-e", "-E")
    in_place = arguments.has("-i")
    files = arguments.operands if programs else []
    for path in files:
        if in_place:
            call.edit(path, what="edits")
        call.show(path)
        # With -n or -p, perl opens `cmd|` and `>file` as a shell would.
        if re.search("[|<>\x02-\x07]", path):
            call.note(RISKY, "opens files by names that perl can run as commands")
    if in_place:
        call.note(RISKY, "edits files in place")
    if not programs or not all(map(_PERL_FILTER.fullmatch, programs)):
        rate_code(call, "\n".join(programs))


def php(call: Call, arguments: Arguments) -> None:
    if list(call.argv[1:]) == ["-i"]:
        wrappers.settings(call, arguments)
    elif arguments.first_operand.rpartition("/")[2] in ("artisan", "occ") and not arguments.options:
        _application(call, *arguments.operands)
    elif arguments.first_operand.endswith(("console", "magento")):
        call.run(arguments.operands)
    else:
        rate_code(call, "")


def _application(call: Call, script: str, *words: str) -> None:
    """A framework's script goes by its table, unless it lies where anybody could have put it."""
    call.run([script.rpartition("/")[2], *words])
    if any(steerable(path) or _OPEN_TO_ALL.search(path) for path in call.resolve(script)):
        call.note(RISKY, "runs a script that need not be the application's")


def runner(call: Call, arguments: Arguments) -> None:
    if arguments.first_operand in ("runner", "r"):
        rate_code(call, " ".join(arguments.operands[1:]))


def mongo(call: Call, arguments: Arguments) -> None:
    programs = arguments.values("--eval")
    is_query = programs and all(map(_MONGO_QUERY.fullmatch, programs))
    if not is_query or any(word.endswith(".js") or not known(word) for word in arguments.operands):
        rate_code(call, "\n".join([*programs, call.stdin]))
