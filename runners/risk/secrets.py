"""Which files, folders, variables and search patterns are about secrets."""

import re
from functools import cache
from typing import Any

from runners.risk import tables
from runners.risk.values import FROM_GLOB, GLOBS, TRUSTED, known, may_be

_FILE = re.compile(
    r"""(^|/)(
        g?shadow(-|\.\w+)? | opasswd | master\.passwd | id_(rsa|dsa|ecdsa|ed25519)[\w.-]* | ssh_host_\w+_key
      | \.env([._-][\w.-]+|rc)? | [^/]+\.env | \.my\.cnf
      | \.?(pgpass|mylogin\.cnf|netrc|npmrc|pypirc|s3cfg|boto|msmtprc)
      | \.?ht(passwd|digest)[\w.-]* | \.git-credentials | \.vault[-_](token|pass\w*)(\.txt)? | \.\w*_history
      | \.erlang\.cookie | \.?smb(credentials|passwd) | \.pg_service\.conf | \.google_authenticator | \.dockercfg
      | [^/]*\.(key|p12|pfx|jks|keystore|keytab|kdbx|ppk|tfstate|tfvars|secrets?|token|pass|pw|ovpn|keyring)
      | [^/]*keyfile | [^/]+\.passwd | [^/]*[-_](key|sa)\.json | vault\.ya?ml | ([^/]*-)?users\.(xml|conf)
      | [^/]*(priv|key)[^/]*\.(pem|der) | private[-_]?key | [^/]*service[-_]?account[^/]*\.json
      | ([^/]*[._-])?(secrets?|credentials?|creds|passwords?|token|api[-_]?keys?)
            (\.(ya?ml|json|toml|txt|env|conf|ini|xml|php|py|cnf))?
      | wp-config\.php | (local_settings|settings/prod\w*)\.py | database\.ya?ml | app/etc/env\.php | debian\.cnf
      | sasl_passwd(\.db)? | rclone\.conf | kubeconfig | k3s\.yaml | node-token | acme\.json
      | userlist\.txt | wpa_supplicant[\w-]*\.conf | users\.acl | \.docker/config\.json | gh/hosts\.yml
      | proc/.+/(environ|mem) | proc/kcore | dev/(k?mem|(sd|vd|xvd)[a-z]+\d*|nvme\d\w+|mapper/.+)
      | etc/kubernetes/[\w-]+\.conf | etc/sssd/sssd\.conf | gitlab-runner/config\.toml
      | \.mongorc\.js | \.composer/auth\.json | \.m2/settings\.xml
    )(\.(bak|old|orig|save|backup|gz|\d+)|~)?$""",
    re.VERBOSE,
)
_FOLDER = re.compile(
    r"(^|/)(\.ssh|\.gnupg|\.aws|\.azure|\.kube|\.password-store|\.config/gcloud|\.?secrets|psk|[oO]doo/sessions|(ssl|tls|pki)/private"
    r"|etc/wireguard|letsencrypt/(live|archive|keys|accounts)|system-connections|kubernetes\.io~secret"
    r"|kubernetes/pki|run/credentials|etc/credstore|samba/private|srv/pillar"
    r"|\.aval|aval-\d+)(/|$)"  # the agent's: outputs and copies, unmasked
)
_PUBLIC = re.compile(
    r"(\.(pub|crt|csr|example|sample|dist|template)|/(known_hosts|authorized_keys2?|README)|\.(ssh|aws)/config"
    r"|/(cert|chain|fullchain)\d*\.pem|pub(lic)?[-_.]?key\.pem|/pam\.d/[^/]+)$"
)
# HAProxy keeps each key in one file with its certificate.
_PEM = re.compile(r"(.*haproxy/|(?!.*(cert|chain|\bca\b|crt|pub|dhparam|crl))).*\.pem", re.DOTALL)
# Where the agent writes when the account's home takes nothing.
_AGENT_FOLDERS = ("/var/tmp/aval-1000/output", "/var/tmp/aval-1000/journal")
# Globs and folders are tried against these.
_TYPICAL = (
    *("/etc/shadow", "/etc/gshadow", "/etc/shadow-", "/etc/ssh/ssh_host_rsa_key", "/etc/ssh/ssh_host_ed25519_key"),
    *("/etc/ssh/ssh_host_ecdsa_key", "/etc/ssl/private/site.key", "/etc/mysql/debian.cnf", "/etc/wireguard/wg0.conf"),
    *("/etc/letsencrypt/live/site/privkey.pem", "/proc/1/environ", "/proc/self/environ", "/run/secrets/db"),
    *("/root/.ssh/id_rsa", "/home/user/.ssh/id_rsa", "~/.ssh/id_rsa"),
    *(f"{folder}/0" for folder in _AGENT_FOLDERS),
)
_TYPICAL_NAMES = (
    *("shadow", "id_rsa", "id_ed25519", "ssh_host_rsa_key", "privkey.pem", "wp-config.php", "credentials", "environ"),
    *(".env", ".env.production", ".pgpass", ".my.cnf", ".netrc", ".git-credentials", ".bash_history", ".htpasswd"),
)
_TYPICAL_FOLDERS = (".ssh", ".aws", ".kube", ".gnupg", ".aval")
_VARIABLE = re.compile(
    r"(?i)passw|passphrase|(?<!by)pass$|_pwd?$|secret|token|api_?key|_key$|credential|_dsn$|_auth$|webhook|connection_?string"
    r"|(database|redis|db|amqp|broker|mongo|postgres|mysql|smtp)_ur[li]"
)
_PLAIN_NAME = re.compile(r'\^?[ "]*\.?\w[\w./-]*( \w+)?"?:? ?=?')
_SEARCH = re.compile(
    r"(?i)(?<!failed )(?<!accepted )(?<!invalid )p.ss(word|phrase|w$)(?!_?auth|s\b|_?enc)|secre|api.?key|access.?key"
    r"|private.key|begin (rsa|openssh)|(?<!proxy)(?<!gi)(?<!grpc)_pass\b|(?<!certificate)_key\b|_pwd\b"
    r"|(\b|_)token\b|requirep|masterauth|akia|database_url|(?<![\w-])(pass|pwd|dsn)\b|credential|bearer"
    r"|authorization|_passwd|(_|bind|root)pw\b"
    r"|(postgres(ql)?|mysql|mongodb|redis|amqps?|smtps?)://"
)


@cache
def _table() -> dict[str, Any]:
    return tables.load("secrets")


@cache
def _listed(kind: str) -> re.Pattern[str]:
    """The ends of the paths that `tools/secrets.toml` lists as `keys` or as `settings`."""
    table = _table()[kind]
    ends = [path.split("/")[-1] for path in table["by_name"].split()]
    ends += ["/".join(path.split("/")[-2:]) for path in table["by_folder"].split()]
    choices = "|".join(re.escape(end).replace(r"\*", "[^/]*") for end in ends)
    return re.compile(rf"(^|/)({choices})([.-](bak|old|orig|save|backup|dpkg|rpm|\d)[^/]*|~)?$")


@cache
def _typical() -> list[str]:
    listed = _table()
    paths = [path for kind in ("keys", "settings") for text in listed[kind].values() for path in text.split()]
    # An application can lie anywhere, so its folder in the list is only an example.
    return [*_TYPICAL, *(path.replace("*", "") for path in paths if not path.startswith("/srv/"))]


def is_settings(path: str) -> bool:
    """Whether the file holds many settings, of which a few are secret."""
    return bool(_listed("settings").search(path[-300:].translate(FROM_GLOB)))


def is_settings_folder(path: str) -> bool:
    """Whether this is a program's own folder in /etc, with such a file in it."""
    is_own = re.fullmatch(r"/etc/[\w.-]+", path)
    return bool(is_own) and any(each.rpartition("/")[0] == path and is_settings(each) for each in _typical())


def is_secret(path: str) -> bool:
    """Whether the path, or a file that it may expand to, usually holds keys or passwords."""
    text = path[-300:].translate(FROM_GLOB)
    if _PUBLIC.search(text):
        return False
    if _FILE.search(text) or _FOLDER.search(text) or _PEM.fullmatch(text):
        return True
    if _listed("keys").search(text) or is_settings(path):
        return True
    return not known(path) and _may_be_secret(path.split("/"))


def _may_be_secret(steps: list[str]) -> bool:
    for typical in _typical():
        if typical.count("/") == len(steps) - 1 and steps[0] in ("", "~") and _leads_to(steps, typical):
            return True
    if any(step[:1] == "." and may_be(step, name) for step in steps[:-1] for name in _TYPICAL_FOLDERS):
        return True
    if any(folder.count("/") == len(steps) - 2 and _leads_to(steps, folder) for folder in _AGENT_FOLDERS):
        return True
    name = steps[-1]
    # `*` and `*.php` ask for ordinary files; `id_*` and `.e*` ask for these.
    telling = re.match(r"[\w.]", name) or re.match(f"[{GLOBS}]+([a-z_]{{4}}|rsa|key|env)", name)
    return bool(telling) and any(may_be(name, typical) for typical in _TYPICAL_NAMES)


def _leads_to(steps: list[str], typical: str) -> bool:
    return all(
        may_be(step, name) and (step[:1] == "." or name[:1] != ".")
        for step, name in zip(steps, typical.split("/"), strict=False)
    )


def holds_secrets(folder: str) -> bool:
    """Whether secrets usually lie somewhere below this folder."""
    steps = folder.rstrip("/").split("/")
    if folder == TRUSTED or (len(steps) == 3 and steps[1] == "home"):  # a command starts in its account's home
        return True
    return steps[0] in ("", "~") and any(
        len(steps) <= path.count("/") and _leads_to(steps, path) for path in _typical()
    )


def is_secret_variable(name: str) -> bool:
    return name.isupper() and bool(_VARIABLE.search(name))


def names_harmless(pattern: str, kind: str = "harmless_setting") -> bool:
    """Whether each choice of a search pattern is a plain name from that list, and no part of a secret's name."""
    text = re.sub(r"\\s[*+]?| \*|\\b", "", pattern[:500]).replace("\\", "")
    if group := re.fullmatch(r"(\^?)\(([^()]*)\)( \??)?=?", text):
        text = "|".join(group[1] + choice for choice in group[2].split("|"))
    listed = tables.patterns("secrets")
    is_harmless = all(
        _PLAIN_NAME.fullmatch(choice) and listed[kind].search(choice) and not _may_find_secret(choice)
        for choice in text.split("|")
    )
    return is_harmless and len(pattern) < 500 and not seeks_secrets(pattern)


def _may_find_secret(choice: str) -> bool:
    """A search finds parts of names too: `min_` is in `admin_passwd`."""
    names = _table()["lists"]["secret_names"].split()
    is_telling = re.search(r"(?i)pass|pw|key|auth|login|license", choice)
    return bool(is_telling) or any(choice.lower().strip(' ="') in f"^{name}" for name in names)


def seeks_secrets(pattern: str) -> bool:
    return bool(_SEARCH.search(pattern))
