"""What must hold for any file: it reads without raising, and all that takes a run can take the result.

A fuzzer cannot guess checksums, so an input is a file's records without their frames, with SEPARATOR
between them. One that starts with EXTENSION is the text of our extension, and any other is protobuf.
"""

import json

from lineage.commands.render import listing, record, show, tables
from lineage.commands.render.output import dumps
from lineage.query import Family, diff_runs
from lineage.query.graph.link_keys import link_cells
from lineage.query.table.columns import ordered
from lineage.query.table.health import Health
from lineage.query.table.index.blocks import pack
from lineage.query.table.rows import cells_of, row_of
from lineage.run import Run, Training
from lineage.summary import reader
from lineage.summary.records import bodies, frame
from lineage.summary.schema import ExtensionOnly

SEPARATOR, EXTENSION = b"\n--\n", b">"
NAME, LATER_NAME = "events.summary.1_lineage", "events.summary.2_lineage"


def as_input(content):
    extensions = [(body, ExtensionOnly.FromString(body).extension) for body in bodies(content)]
    return SEPARATOR.join(EXTENSION + text if text else body for body, text in extensions)


def as_file(data):
    return b"".join(
        frame(ExtensionOnly(extension=part[1:]).SerializeToString() if part[:1] == EXTENSION else part)
        for part in data.split(SEPARATOR)
    )


def read(files):
    return reader.with_status_now(reader.assemble("folder", "run", files, files.get))


def exercise(data):
    read({NAME: data, "rank_1.json": data})
    content = as_file(data)
    read({NAME: content, LATER_NAME: content, "rank_1.json": data})
    run = read({NAME: content})
    row = row_of(run)
    pack([cells_of(run)])
    link_cells(run)
    ordered(list(range(len(row))), list(row.values()), descending=True)
    json.loads(dumps(record.run_document(run), indent=2).encode(), parse_constant=_refuse)
    columns = [(name, [value]) for name, value in row.items()]
    for lines in (
        show.summary_lines(run, (), Health({})),
        record.record_lines(run, ()),
        tables.table_lines(columns),
        tables.latex_lines(columns, {}),
        listing.csv_lines(columns),
    ):
        assert b"\x1b" not in "".join(lines).encode()
    assert not diff_runs([run, run], everything=True).differences
    diff_runs([run, Run(training=Training())])
    Family([run, read({NAME: content})]).descendants(run)
    return run


def _refuse(constant):
    raise AssertionError(f"{constant} is no strict JSON")
