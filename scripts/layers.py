"""Checks that each layer of buffaly-core imports only from those before it, and names each by its own path."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1] / "buffaly-core" / "src"
# From the bottom up.
LAYERS = [
    "base",
    "storage",
    "model",
    "record",
    "plugin",
    "builtin",
    "replies",
    "machine",
    "runtime",
    "chat_log",
    "testing",
]
# Comments link to the public paths. A string comes first, since one may hold `//`.
PATH = re.compile(r'"[^"]*//[^"]*"|//.*|(?<!\w)(?:crate::(?!__)(?P<first>\w+|\{|\*)|(?P<up>(?:super::)+))')


def faults(file: Path) -> Iterator[str]:
    parts = file.relative_to(SOURCE).with_suffix("").parts
    if parts[0] not in LAYERS:
        yield f"{file}: is in no layer"
        return
    allowed = LAYERS[: LAYERS.index(parts[0]) + 1]
    depth = len(parts) - (parts[-1] == "mod")
    for number, line in enumerate(file.read_text().splitlines(), 1):
        # The macros of `testing` expand in other crates, which know only the public paths.
        for path in PATH.finditer(line.replace("$crate::", "") if parts[0] == "testing" else line):
            if path["first"] and path["first"] not in allowed:
                yield f"{file}:{number}: `{path[0]}` must begin with one of these layers: {', '.join(allowed)}"
            elif path["up"] and path["up"].count("super") >= depth:
                yield f"{file}:{number}: `{path[0]}` leaves its layer; write `crate::` and the layer's name"


def main() -> None:
    found = [fault for file in sorted(SOURCE.rglob("*.rs")) if file != SOURCE / "lib.rs" for fault in faults(file)]
    sys.exit("\n".join(found) or None)


if __name__ == "__main__":
    main()
