"""What the shell's variables may hold at one point of a script, and which of them change what programs do."""

import re
from dataclasses import dataclass, field

from runners.risk.limits import MAX_VARIANTS
from runners.risk.paths import SYSTEM_FOLDERS
from runners.risk.values import DATA, NAME, TRUSTED

Values = tuple[str, ...]

# A command starts in a fresh shell, so it cannot steer a variable that it does not set, except for these.
_SET_BY_THE_SHELL = re.compile(
    r"_|-|BASH_(?!VERS)\w+|COMP_\w+|PS\d|REPLY|OPTARG|MAPFILE|FUNCNAME|DIRSTACK|SUDO_COMMAND|SSH_ORIGINAL_COMMAND"
)
_ALWAYS_SET = re.compile(r"[0#?$!]|USER|LOGNAME|SHELL|HOSTNAME|E?UID|PPID|RANDOM|SECONDS|BASHPID|LINENO")
_DEFAULTS = {"HOME": ("~",), "PWD": (TRUSTED,), "OLDPWD": (NAME,), "IFS": (" \t\n",), "PATH": ("/usr/bin:/bin",)}

# These take effect without `export`: the shell reads them, or they are usually exported already.
_POWERFUL = re.compile(
    r"PATH|HOME|SHELL|ENV|CDPATH|PWD|OLDPWD|PS[0-4]|PROMPT_COMMAND|POSIXLY_CORRECT|SHELLOPTS|\w+IGNORE"
    r"|S?RANDOM|OPTIND|HISTCMD|HISTFILE|SECONDS|MAILCHECK|EDITOR|VISUAL|\w*PAGER|LESS\w*|KUBECONFIG|TEXTDOMAIN\w*"
    r"|(BASH|LD_|GIT_|SSH_|SUDO_|XDG_|DBUS_|DOCKER_|SYSTEMD_|PYTHON|PERL|npm_config_)\w*|(?i:\w+_proxy)"
)
_FOLDER = "|".join(SYSTEM_FOLDERS)
_HARMLESS = re.compile(
    r"(LANG|LANGUAGE|LC_\w+|TERM)=[\w.@:-]*"
    r"|(TZ|COLUMNS|LINES|IFS|NO_COLOR|FORCE_COLOR|CLICOLOR|GREP_COLORS?|LS_COLORS|TIME_STYLE|TIMEFORMAT|BLOCK_?SIZE"
    r"|QUOTING_STYLE|S_TIME_FORMAT|MANWIDTH|SYSTEMD_COLORS|DEBIAN_FRONTEND|NEEDRESTART_MODE|GIT_TERMINAL_PROMPT"
    r"|GIT_OPTIONAL_LOCKS|PG(HOST|PORT|USER|DATABASE|PASSWORD|SSLMODE|CONNECT_TIMEOUT|APPNAME|TZ)|MYSQL_(PWD|HOST)"
    r"|REDISCLI_AUTH|ETCDCTL_API|AWS_(PROFILE|REGION|DEFAULT_REGION)|(RAILS|NODE|APP|RACK)_ENV"
    r"|COMPOSE_PROJECT_NAME|RESTIC_(REPOSITORY|PASSWORD_FILE)|BORG_REPO|(?i:no_proxy))=.*"
    r"|((\w+_)?(NAMESPACE|POD|NODE|CLUSTER|DEPLOYMENT)(_NAME|_ID)?|NS|ETCDCTL_(ENDPOINTS|CACERT|CERT|KEY)|OS_CLOUD)=.*"
    r"|PGOPTIONS=( ?-c ?(statement_timeout|lock_timeout|default_transaction_read_only|search_path|work_mem)=[\w,]+)+"
    r"|\w*PAGER=(cat)?"
    r"|XDG_RUNTIME_DIR=/run/user/[\d\x01]+"
    r"|KUBECONFIG=(/etc|~/\.kube|/root/\.kube)(/\w[\w.-]*)+"
    rf"|PATH=({_FOLDER})(:({_FOLDER}))*",
    re.DOTALL,
)


def changes_programs(name: str, value: str, exported: bool) -> bool:
    """Whether setting this variable could make a program do more than its arguments say."""
    if _HARMLESS.fullmatch(f"{name}={value}"):
        return False
    return bool(_POWERFUL.fullmatch(name)) or (exported and not name.islower() and len(name) > 1)


@dataclass
class Scope:
    variables: dict[str, Values] = field(default_factory=dict)
    """Every value that each variable may hold. `PWD` is the working directory, and `@` any argument."""
    history: list[tuple[str, Values]] = field(default_factory=list)
    """Every assignment in this shell, since a loop can be left between any two."""
    elsewhere: bool = False
    """The commands run in a container or on another host."""

    def get(self, name: str) -> Values:
        if _SET_BY_THE_SHELL.fullmatch(name):
            return (DATA,)
        if name in self.variables:
            return self.variables[name]
        if name in _DEFAULTS:
            return _DEFAULTS[name]
        if _ALWAYS_SET.fullmatch(name):
            return (TRUSTED,)
        if name.isdigit() or name == "*":
            return (*self.get("@"), "")
        return (TRUSTED, "")

    def set(self, name: str, values: Values) -> None:
        values = tuple(dict.fromkeys(values))
        if len(values) > MAX_VARIANTS:
            values = (*values[: MAX_VARIANTS - 1], DATA)
        self.variables[name] = values
        self.history.append((name, values))

    def allow(self, name: str, values: Values) -> None:
        """The variable may now also hold these values."""
        self.set(name, self.get(name) + values)

    def branch(self) -> "Scope":
        """The scope of commands that may or may not run. Merge it back afterwards."""
        return Scope(dict(self.variables), self.history, self.elsewhere)

    def merge(self, branch: "Scope") -> None:
        for name in self.variables.keys() | branch.variables.keys():
            if self.variables.get(name) != branch.variables.get(name):
                self.allow(name, branch.get(name))

    def subshell(self) -> "Scope":
        return Scope(dict(self.variables), [], self.elsewhere)

    def new_shell(self) -> "Scope":
        """The scope of a shell started from this one, which sees a variable only if it was exported."""
        child = self.subshell()
        for name in [name for name in self.variables if name.isdigit() or name == "@"]:
            del child.variables[name]
        for name in child.variables.keys() - {"PWD"}:
            child.allow(name, ("",))
        return child
