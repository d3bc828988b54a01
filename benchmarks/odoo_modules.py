"""Reads published Odoo modules at levels 1 and 2, as they are and with a broken reference planted. Nothing is run.

Usage: python -m benchmarks.odoo_modules [first] [second] [ADDONS_FOLDER]

The rules were written before either batch was seen. Both are downloaded with pip into the user's cache folder. Each
module is read as a change that adds it to an empty repository. The modules of a folder are read as one change, and
nothing is planted in them.
"""

import asyncio
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from runners.config.settings import Project
from runners.evidence.odoo.reading import read
from runners.evidence.profile import Verdict
from runners.repos.files import Delta
from runners.repos.mirror import FILE, Item, Mirror

FIRST = """
    account-liquidity-forecast==16.0.1.0.0.22 account-tax-change==16.0.1.0.3.3
    barcodes-generator-package==16.0.1.1.0.2 base-export-async==16.0.1.2.0.3 cooperator==16.0.1.4.0.3
    donation-recurring==16.0.1.1.0.1 letsencrypt==16.0.1.1.1.2 mail-activity-plan==16.0.1.0.1.5
    mgmtsystem-evaluation==16.0.1.1.0 mrp-bom-tag==16.0.1.2.0 pos-order-reorder==16.0.0.1.3.4
    web-advanced-search==16.0.1.0.6.7 account-commission==17.0.1.0.1.6 account-move-budget==17.0.1.0.0.7
    account-move-cutoff==17.0.0.1.0.2 bi-view-editor==17.0.1.1.1 commission==17.0.1.1.2.7
    connector-jira==17.0.1.0.0.6 hr-attendance-autoclose==17.0.1.0.1.2 project-risk==17.0.1.0.0.2
    purchase-merge==17.0.1.0.0.2 pos-payment-change==17.0.1.0.0.2 stock-warehouse-flow==17.0.1.0.0.4
    web-field-tooltip==17.0.1.0.0.4 account-loan==18.0.1.0.2.11 account-mass-reconcile==18.0.1.0.0.8
    agreement-legal==18.0.1.4.1.1 announcement==18.0.1.0.1 attachment-preview==18.0.1.0.1
    base-geoengine==18.0.1.2.2.1 event-session==18.0.1.0.0.15 shipment-advice==18.0.1.2.4.3 storage-file==18.0.2.0.0
    account-cutoff-base==18.0.1.0.1.5 website-whatsapp==18.0.1.0.1.3 partner-aging==18.0.1.0.0.6
    auditlog==19.0.2.0.1 contract==19.0.1.2.1.2 contract-sale==19.0.1.0.0.4 ddmrp==19.0.1.1.2 dms==19.0.1.1.6
    document-page==19.0.1.0.2 fieldservice==19.0.1.2.3.6 fieldservice-stock==19.0.1.0.0.6 helpdesk-mgmt==19.0.1.3.2
    mis-builder==19.0.1.2.1 partner-statement==19.0.1.1.0.16 web-responsive==19.0.1.1.1
"""
SECOND = """
    account-invoice-edifact==16.0.1.0.0.10 cms-form==16.0.1.4.0 ddmrp-sale==16.0.2.0.0.1
    hr-attendance-geolocation==16.0.1.0.2.2 pms==16.0.4.27.0.1 product-catalog==16.0.1.0.0.5
    pos-container-deposit==16.0.1.0.1 sale-commission==17.0.1.1.0.5 rental-base==17.0.1.0.0.2
    stock-exception==17.0.1.0.0.5 website-sale-affiliate==17.0.1.0.0.1 dms-attachment-link==17.0.1.0.1.2
    iot-rule==17.0.1.0.0.3 website-product-configurator==17.0.1.0.0.9 attachment-synchronize==18.0.1.0.0.2
    base-ical==18.0.1.0.0.4 chained-swapper==18.0.1.0.0.4 crm-phonecall-planner==18.0.1.0.0.8
    product-contract==18.0.1.1.9.2 crowdfunding==18.0.1.2.0.2 delivery-dropoff-site==18.0.1.0.0.17
    payroll==19.0.1.0.2.1 sign-oca==19.0.1.0.0.2 stock-request==19.0.1.0.2 mail-tracking==19.0.1.0.6.2
    intrastat-product==19.0.1.0.0.5 database-cleanup==19.0.1.0.6 hr-course==19.0.1.0.0.2
"""
BATCHES = {"first": FIRST.split(), "second": SECOND.split()}
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "aval" / "odoo-modules"
# Each kind of reference: the files that hold it, and a pattern whose group is misspelt. SELF is the module's name.
OWN_ID = r"(?:SELF\.)?(\w+)"
PLANTS = {
    "ref attribute": (r"\.xml$", rf'\sref="{OWN_ID}"'),
    "ref() in eval": (r"\.xml$", rf"[ (\[\"]ref\('{OWN_ID}'\)"),
    "menu's parent or action": (r"\.xml$", rf'<menuitem[^>]*\s(?:parent|action)="{OWN_ID}"'),
    "groups": (r"\.xml$", r'\sgroups="SELF\.(\w+)"'),
    "%(action)d": (r"\.xml$", rf'"%\({OWN_ID}\)d'),
    "access rule's model": (r"ir\.model\.access\.csv$", r'\n[^,]*,[^,]*,"?(?:SELF\.)?(model_\w+)'),
    "another module's name": (r"\.xml$", r'\s(?:ref|inherit_id)="(?!SELF\.)(\w+)\.\w+"'),
    "data file": (r"__manifest__\.py$", r"""\n[^#\n]*["'](?:views|security|data)/(\w+)\.(?:xml|csv)"""),
    "asset": (r"__manifest__\.py$", r"""\n[^#\n]*["']/?SELF/static/[\w/]+/(\w+)\.[\w.]+["']"""),
    "import": (r"models/__init__\.py$", r"(?m)^from \. import (\w+)"),
}


def download(pin: str) -> dict[str, bytes]:
    pattern = f"odoo_addon_{pin.replace('-', '_').replace('==', '-')}-*.whl"
    if not any(CACHE.glob(pattern)):
        options = ["--quiet", "--no-deps", "--only-binary=:all:", "--ignore-requires-python", f"--dest={CACHE}"]
        subprocess.run([sys.executable, "-m", "pip", "download", *options, f"odoo-addon-{pin}"], check=True)
    with zipfile.ZipFile(next(CACHE.glob(pattern))) as wheel:
        paths = [path for path in wheel.namelist() if path.startswith("odoo/addons/") and not path.endswith("/")]
        return {path.removeprefix("odoo/addons/"): wheel.read(path) for path in paths}


def plants(files: dict[str, bytes]) -> Iterator[tuple[str, str, bytes]]:
    """One misspelling of each kind that the module has a place for, found without the code under test."""
    module = next(iter(files)).partition("/")[0]
    manifest = re.sub(r"#.*", "", files[f"{module}/__manifest__.py"].decode())
    loaded = sorted(path for path in files if path.endswith(".py") or path.partition("/")[2] in manifest)
    for kind, (suffix, pattern) in PLANTS.items():
        places = []
        for path in filter(re.compile(suffix).search, loaded):
            text = re.sub(rb"(?s)<!--.*?-->", lambda comment: b" " * len(comment[0]), files[path])
            places += [(path, found.end(1)) for found in re.finditer(pattern.replace("SELF", module).encode(), text)]
        if places:
            path, end = random.Random(module + kind).choice(places)
            yield kind, path, files[path][:end] + b"_x" + files[path][end:]


async def put(mirror: Mirror, on: str, files: dict[str, bytes]) -> str:
    oids = await mirror.store(list(files.values()))
    return await mirror.build(on, {path: Item(FILE, oid) for path, oid in zip(files, oids, strict=True)})


async def shortfalls(mirror: Mirror, base: str, tree: str, project: Project) -> list[Verdict]:
    verdicts = await read(project, await Delta.between(mirror, base, tree), 2)
    return [verdict for verdict in verdicts if verdict.status != "passed"]


async def batch(mirror: Mirror, name: str) -> None:
    passed, stopped, seconds = 0, [], []
    planted: Counter[str] = Counter()
    caught: Counter[str] = Counter()
    for pin in BATCHES[name]:
        files, project = download(pin), Project(repo="/unused", odoo_version=pin.partition("==")[2][:4])
        tree, started = await put(mirror, "", files), time.perf_counter()
        alarms = await shortfalls(mirror, "", tree, project)
        seconds.append(time.perf_counter() - started)
        passed += not alarms
        for alarm in alarms:
            print(f"alarm in {pin}:\n{alarm.output or alarm.detail}")
        hits = []
        for kind, path, content in plants(files):  # against the module as it was, so that only the plant can count
            is_caught = bool(await shortfalls(mirror, tree, await put(mirror, tree, {path: content}), project))
            planted[kind] += 1
            caught[kind] += is_caught
            hits.append(is_caught)
            if not is_caught:
                print(f"missed in {pin}: {kind} in {path}")
        stopped += [any(hits)] if hits else []
    print(f"{name}: {passed} of {len(seconds)} modules are Consistent")
    print(f"  a plant stops {sum(stopped)} of the {len(stopped)} that have a place for one")
    print(f"  seconds a module: median {statistics.median(seconds):.2f}, most {max(seconds):.2f}")
    print(f"  plants caught: {caught.total()} of {planted.total()}")
    for kind in planted:
        print(f"    {kind}: {caught[kind]} of {planted[kind]}")


async def folder(mirror: Mirror, files: dict[str, bytes]) -> None:
    alarms = await shortfalls(mirror, "", await put(mirror, "", files), Project(repo="/unused"))
    lines = [line for alarm in alarms for line in (alarm.output or alarm.detail).splitlines()]
    modules = sum(path.count("/") == 1 and path.endswith("/__manifest__.py") for path in files)
    print(*lines, f"{len(lines)} findings in {modules} modules", sep="\n")


def contents(root: Path) -> dict[str, bytes]:
    paths = (path for path in root.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}


async def main(names: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        mirror = Mirror(Path(scratch))
        await mirror.create()
        for name in names:
            await (batch(mirror, name) if name in BATCHES else folder(mirror, contents(Path(name))))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:] or list(BATCHES)))
