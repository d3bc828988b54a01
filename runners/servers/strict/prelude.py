"""The shell functions that a strict command calls. They are plain POSIX, so they serve in `sh -c` too.

A writer (a part of a pipe before the last, or a substitution) runs in a subshell, whose status the shell throws away.
So a writer that fails leaves a mark: an empty folder in memory, under a random name that the command around it knows.
Where it cannot, it kills the shell. A signal would be simpler, but bash 5.2 loses a trap between two substitutions.

Each function gets an exit status first. 141 is death by SIGPIPE.

    _aval_writer STATUS MARK             a writer begins; `$?` stays as it is
    _aval_mark STATUS MARK               leaves the mark, unless the reader just closed the pipe
    _aval_take STATUS MARK               the status, or 1 if the mark was left
    _aval_ok STATUS MARK KIND [PROGRAM]  whether to go on after a part that `changes`, `reads` or `filters`
    _aval_same                           the status that `_aval_ok` got
"""

_FUNCTIONS = r"""
_aval_pipe=;

_aval_writer() { _aval_pipe=$2; return "$1"; };

_aval_mark() {
    [ "$1" != 141 ] || return 0;
    command -p mkdir "/dev/shm/aval-$2" 2>/dev/null || [ -O "/dev/shm/aval-$2" ] || kill -s KILL "$$";
    return "$1";
};

_aval_take() {
    [ -O "/dev/shm/aval-$2" ] || return "$1";
    command -p rmdir "/dev/shm/aval-$2";
    return "$(($1 ? $1 : 1))";
};

_aval_ok() {
    _aval_status=$1;
    if _aval_take 0 "$2"; then
        case $1:$3:$_aval_pipe in 0:* | 141:*:?* | 1:filters:?*) return 0;; esac;
        [ -z "${4-}" ] || echo "[aval: $4 failed with exit status $1]" >&2;
    fi;
    case $1 in 0 | 141) _aval_status=1;; esac;
    [ "$3" != changes ] && [ -n "$_aval_pipe" ] || return 1;
    _aval_mark 0 "$_aval_pipe";
};

_aval_same() { return "$_aval_status"; };
"""

PRELUDE = " ".join(_FUNCTIONS.split()) + " "
"""On one line, so that the shell's messages keep the command's own line numbers."""
