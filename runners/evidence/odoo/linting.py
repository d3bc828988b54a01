"""Level 3: pylint-odoo, which is AGPL and so only ever runs in a container."""

import re
import shlex
from pathlib import PurePosixPath

from runners.evidence.odoo.work import Work
from runners.evidence.profile import Step
from runners.evidence.report import LINTED
from runners.repos.files import Delta
from runners.sandbox.engine import PRIVATE

NOT_INSTALLED = 127
SETTINGS = (".pylintrc-mandatory", ".pylintrc", "pylintrc", "pyproject.toml", "setup.cfg")
WITHOUT_ODOO = f"mkdir -p {PRIVATE}/empty && : > {PRIVATE}/empty/odoo.py && export PYTHONPATH={PRIVATE}/empty"
# Such as the name of a rule that this version no longer has. They would set pylint's own exit status.
ABOUT_THE_SETTINGS = rf"^((\.\.)?{PRIVATE}/|Command line)"
# What OCA or Odoo's app store asks of the modules that it publishes.
FOR_PUBLISHERS = """
    manifest-required-author missing-readme license-allowed development-status-allowed manifest-deprecated-key
    manifest-maintainers-list manifest-version-format manifest-superfluous-key manifest-summary-multiline
    website-manifest-key-not-valid-uri category-allowed category-allowed-app missing-odoo-file missing-odoo-file-app
    manifest-required-key manifest-required-key-app
"""
# OCA's house style, which Odoo's own modules do not follow.
HOUSE_STYLE = """
    no-wizard-in-models attribute-string-redundant consider-merging-classes-inherited prefer-env-translation
    no-search-all use-vim-comment translation-not-lazy translation-positional-used
"""


async def step(work: Work, delta: Delta) -> Step:
    """The settings are the base's, so a change cannot choose its own."""
    name, settings = await _settings(delta)
    file = f"{PRIVATE}/pylint{PurePosixPath(name).suffix}"
    options = [f"--rcfile={file}", "--load-plugins=pylint_odoo", f"--valid-odoo-versions={work.series}.0"]
    if not settings:
        options += [
            "--disable=all",
            "--enable=odoolint",
            f"--disable={','.join((FOR_PUBLISHERS + HOUSE_STYLE).split())}",
        ]
    options += ["--output-format=text", "--msg-template={path}:{line}: {msg} ({symbol})", "--reports=n", "--score=n"]
    options += ["--persistent=n", "--recursive=y", "--exit-zero"]
    folders = {f"./{side[name].folder}" for name in work.names for side in (work.old, work.new) if name in side}
    # pylint would spend most of its time reading Odoo's source, which only its own rules have a use for.
    hides_odoo = not settings or re.search(r"(?m)^disable\s*=\W*all\b", settings)
    command = f"""
        python3 -c 'import sys, importlib.util as u; sys.path.pop(0); sys.exit(not u.find_spec("pylint_odoo"))' ||
          {{ echo 'pylint-odoo: command not found'; exit {NOT_INSTALLED}; }}
        {WITHOUT_ODOO if hides_odoo else ""}
        printf %s {shlex.quote(settings)} > {file}
        for folder in {shlex.join(sorted(folders))}; do [ ! -d "$folder" ] || set -- "$@" "$folder"; done
        [ $# != 0 ] || exit 0
        pylint {shlex.join(options)} "$@" > {PRIVATE}/findings || {{ cat {PRIVATE}/findings; exit 2; }}
        ! grep -E ':[0-9]+: ' {PRIVATE}/findings | grep -vE {shlex.quote(ABOUT_THE_SETTINGS)}
    """
    return Step(LINTED, command, label=f"pylint-odoo with {name}" if settings else "pylint-odoo", toolchain="odoo")


async def _settings(delta: Delta) -> tuple[str, str]:
    files = delta.old if delta.old.items else delta.new
    for name in SETTINGS:
        text = (await files.text(name)).replace("\0", "")
        if text.strip() and ("pylintrc" in name or re.search(r"(?m)^\[(tool\.)?pylint", text)):
            return name, text
    return "", ""
