"""The shell functions that a strict command calls. They are plain POSIX, so they serve in `sh -c` too.

A part of a pipe or a substitution runs in a subshell, whose status the shell throws away. So the command around it is
watched under a random name, and a part that fails leaves an empty folder of that name in memory. Where it cannot, it
kills the shell. A signal and a trap would be simpler, but bash 5.2 loses a trap between two substitutions.
"""

_FUNCTIONS = r"""
_aval_name= _aval_outer= _aval_noted=0;

_aval_watch() {
    set -- "$1" "$?";
    _aval_outer=$_aval_name,$_aval_outer _aval_name=/dev/shm/aval-$1;
    return "$2";
};

_aval_watched() {
    if _aval_take failed && [ "$1" = 0 ]; then set -- 1; fi;
    if _aval_take closed; then set -- 0; fi;
    _aval_name=${_aval_outer%%,*} _aval_outer=${_aval_outer#*,};
    return "$1";
};

_aval_mark() { command -p mkdir "$_aval_name.$1" 2>/dev/null || [ -O "$_aval_name.$1" ] || kill -s KILL "$$"; };

_aval_take() { [ -O "$_aval_name.$1" ] && { command -p rmdir "$_aval_name.$1" || :; }; };

_aval_note() {
    case $1:$_aval_name in 0:* | 141:?*) return "$1";; esac;
    _aval_noted=$1;
    [ -z "$_aval_name" ] || _aval_mark failed;
    [ -z "${2-}" ] || echo "[aval: $2 failed with exit status $1]" >&2;
    return "$1";
};

_aval_stop() { _aval_note "$@" || exit "$1"; };

_aval_relay() { command -p cat || [ "$?" != 141 ] || _aval_mark closed; };
"""

PRELUDE = " ".join(_FUNCTIONS.split()) + " "
"""On one line, so that the shell's messages keep the command's own line numbers. 141 is death by SIGPIPE."""

EPILOGUE = '\n\nset -- "$?"; [ "$1" = 0 ] || exit "$1"; exit "$_aval_noted"\n'
"""For a script that goes on after a failure."""

PLAIN_OPTIONS = "(set -o pipefail) 2>/dev/null && set -o pipefail; set -e; "
"""For a script whose structure is in doubt. The shell's own options miss more, and take a closed pipe for a failure."""
