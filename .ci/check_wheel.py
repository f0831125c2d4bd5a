"""Fails unless a wheel holds the kernels, type information and licences, and nothing stray."""

import re
import sys
import zipfile

ALLOWED = re.compile(
    r"pcid_fast/[\w/]+\.pyi?|pcid_fast/py\.typed|pcid_fast/_kernels/_(baseline|avx2)\.[\w-]+\.so"
    r"|pcid_fast-[\w.]+\.dist-info/(METADATA|WHEEL|RECORD|entry_points\.txt|licenses/.+)"
)
REQUIRED = ["_baseline.cp", "_avx2.cp", "_avx2.pyi", "py.typed", "LICENSE", "MPL-2.0", "BSD-3"]

names = [name for name in zipfile.ZipFile(sys.argv[1]).namelist() if not name.endswith("/")]
faults = [f"stray: {name}" for name in names if not ALLOWED.fullmatch(name)]
faults += [f"missing: {part}" for part in REQUIRED if not any(part in name for name in names)]
if faults:
    sys.exit("\n".join(faults))
print(f"The wheel's {len(names)} files are as expected.")
