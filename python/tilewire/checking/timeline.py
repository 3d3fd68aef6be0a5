"""The start of a trace, to which the PEs add their events."""

import json
from pathlib import Path


def create(path: Path, n_pes: int) -> None:
    """The runtime appends events over the last four bytes. Perfetto reserves the id 0."""
    names = []
    for pe in range(n_pes):
        ids = {"ph": "M", "pid": pe + 1, "tid": 1}
        names.append({**ids, "name": "process_name", "args": {"name": f"PE {pe}"}})
        names.append({**ids, "name": "thread_name", "args": {"name": "host"}})
    path.write_text('{"traceEvents":[\n' + ",\n".join(map(json.dumps, names)) + "\n]}\n")
