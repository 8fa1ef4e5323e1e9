"""Recognise one file by its content, and hand it to the reader of its format."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path

import polars as pl

from queuewright.errors import InputError
from queuewright.formats.headerless import column_names, layout_if_it_fits, layout_of
from queuewright.formats.jobcomp import read_jobcomp
from queuewright.formats.jobs_table import MAP_CURE, jobs_kind, read_jobs_parquet, read_jobs_text
from queuewright.formats.layout import Layout, TableKind, find_header, head_lines
from queuewright.formats.ledger import Ledger
from queuewright.formats.mapping import Formula
from queuewright.formats.pbs import qstat
from queuewright.formats.pbs.log import is_pbs_log, read_pbs_log
from queuewright.formats.sacct import sacct_history
from queuewright.formats.sacct_json import read_sacct_json
from queuewright.formats.sacct_text import SACCT, SAVED_WITHOUT_HEADER, read_sacct_table
from queuewright.formats.source import chunks_of, head_of, open_bytes, text_chunks
from queuewright.formats.swf import is_swf, read_swf
from queuewright.formats.traces import pai, philly
from queuewright.formats.traces.supercloud import SUPERCLOUD, read_supercloud
from queuewright.model.history import History

# Above JSON there may be a few lines of the command and its warnings.
_ABOVE_JSON = re.compile(r'(?:[^{\n|]*\n){0,9}?(?= *(\{\s*["}]|\[\s*[\]{"]))')
_JOBCOMP = re.compile(r"(?i)\s*JobId=[0-9]+ UserId=")


@dataclass(frozen=True)
class Reader:
    """What the user has said about the files."""

    columns: str | Sequence[str] | None = None
    mapping: Mapping[str, Formula] = field(default_factory=dict)
    timezone: str | None = None

    def read(self, path: Path) -> History:
        ledger = Ledger(str(path))
        with open_bytes(path, ledger) as stream:
            if stream.peek().startswith(b"PAR1"):
                return read_jobs_parquet(stream, self.mapping, self.timezone, ledger)
            with closing(text_chunks(stream, ledger)) as chunks:
                return self._text(chunks, ledger)

    def _text(self, rest: Iterator[str], ledger: Ledger) -> History:
        head, zone = next(rest, ""), self.timezone
        if not head or head.isspace():
            raise ledger.no_jobs("It is empty.")

        def below(at: int) -> Iterator[str]:
            return chain(["\n" * head.count("\n", 0, at) + head[at:]], rest)

        # With -u, qstat prints a whole table above its JSON.
        if (opening := qstat.OPENING.search(head)) and '"' not in head[: opening.start()]:
            return qstat.read_qstat_json(below(opening.start()), zone, ledger)
        if above := _ABOVE_JSON.match(head):
            if philly.MARK.match(head, above.end()):
                return philly.read_philly(below(above.end()), zone, ledger)
            return sacct_history(read_sacct_json(below(above.end()), ledger), zone, ledger)

        lines, chunks = head_lines(head), chain([head], rest)
        if is_pbs_log(lines):
            return read_pbs_log(chunks, zone, ledger)
        if any(map(_JOBCOMP.match, lines)):
            return sacct_history(read_jobcomp(chunks, ledger), zone, ledger)
        if is_swf(lines):
            return read_swf(chunks, zone, ledger)
        if layout := self._layout(lines, ledger):
            return self._table(chunks, layout, ledger)
        if "\0" in head:
            raise ledger.error("It is not text. Unpack an archive, or save a workbook as CSV.")
        raise ledger.error(
            "It is no known log, nor a table whose header names jobs' submit and run times."
            " If it has no header, name its fields in order with --columns. If it has, say which"
            " column is which, as in --map submit=queued_at,run_s=minutes*60."
        )

    def pai_tables(self, files: Sequence[Path], ledger: Ledger) -> dict[TableKind, pl.DataFrame]:
        """The rows of those files that are tables of the PAI trace, which is read as a whole."""
        tables: dict[TableKind, pl.DataFrame] = {}
        for file in () if self.columns else files:
            layout = self._layout(head_lines(head_of(file)), Ledger(str(file)))
            if layout and layout.kind in pai.TABLES and not layout.kind.lacks(layout.names):
                if layout.kind in tables:
                    raise InputError(f"{file} is a second PAI table of its kind. Keep one of each.")
                with closing(chunks_of(file)) as chunks:
                    tables[layout.kind] = pai.read_pai_table(chunks, layout, ledger)
        return tables

    @cached_property
    def _any_table(self) -> TableKind:
        return jobs_kind(self.mapping)

    def _layout(self, lines: Sequence[str], ledger: Ledger) -> Layout | None:
        kinds = [SACCT, self._any_table, SUPERCLOUD, *pai.TABLES]
        kinds = [self._any_table] if self.mapping else kinds
        layout = find_header(lines, kinds)
        if self.columns is None:
            return layout or _well_known_layout(lines, ledger)
        names = column_names(self.columns)
        if layout and len(names) != len([*filter(None, layout.header)]):
            raise InputError(
                f"{ledger.place} has a header, and --columns names the fields of a file without"
                " one. To export only some columns, use --select."
            )
        kind = max(kinds, key=lambda kind: Layout(kind, kind.names(names)).fit)
        if layout := layout or layout_of(lines, kind, names):
            return layout
        raise ledger.error(f"No delimiter splits its rows into the {len(names)} columns given.")

    def _table(self, chunks: Iterator[str], layout: Layout, ledger: Ledger) -> History:
        kind, zone = layout.kind, self.timezone
        if kind is not SACCT:
            ledger.cure = pai.CURE if kind in pai.TABLES else MAP_CURE
        header_line = layout.first_line - 1 - bool(layout.spans) or None
        ledger.check_columns(kind.lacks(layout.names), layout.header, header_line)
        if kind is SACCT:
            return sacct_history(read_sacct_table(chunks, layout, ledger), zone, ledger)
        if kind is SUPERCLOUD:
            return sacct_history(read_supercloud(chunks, layout, ledger), zone, ledger)
        if kind in pai.TABLES:
            tables = {kind: pai.read_pai_table(chunks, layout, ledger)}
            beside = pai.beside(Path(ledger.place)) if kind is pai.JOB else []
            return pai.pai_history(tables | self.pai_tables(beside, ledger), ledger)
        return read_jobs_text(chunks, layout, self.mapping, zone, ledger)


def _well_known_layout(lines: Sequence[str], ledger: Ledger) -> Layout | None:
    for tool, names in SAVED_WITHOUT_HEADER.items():
        if layout := layout_if_it_fits(lines, SACCT, column_names(names)):
            ledger.notes.append(
                f"The file has no header. Its rows fit the columns that {tool} asks of sacct,"
                " and were read as those."
            )
            return layout
    fitting = (layout_if_it_fits(lines, kind, list(kind.columns)) for kind in pai.TABLES)
    return next(filter(None, fitting), None)
