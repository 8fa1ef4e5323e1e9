"""Slurm's host lists, such as `gpu[01-04,07],rack[1-2]n[1-8]`."""

import polars as pl

from queuewright.errors import InputError
from queuewright.model.cluster import MAX_NODES

_BRACKET = r"\[[^\[\]]*\]"
_TERM = rf"(?:[^,\[\]\s]|{_BRACKET})+"
_FIRST_BRACKET = r"^(?<prefix>[^\[]*)\[(?<range>[^\]]*)\](?<suffix>.*)$"
_MAX_BRACKETS = 8
_MAX_NAMES = 300_000_000


def expand(host_lists: pl.Series, most: int = _MAX_NAMES) -> pl.DataFrame:
    """A row for each node of each list: the list's `index` and the `node`, in no set order.

    A history has a list for each job, so they are expanded together and not one by one.
    """
    if len(
        bad := host_lists.filter(host_lists.str.replace_all(_BRACKET, "").str.contains(r"[\[\]]"))
    ):
        raise InputError(f"The host list {bad[0][:80]!r} has a bracket without its partner.")
    terms = (
        host_lists.str.extract_all(_TERM)
        .to_frame("node")
        .with_row_index()
        .explode("node")
        .drop_nulls()
    )
    done = []
    for _ in range(_MAX_BRACKETS + 1):
        has_bracket = terms["node"].str.contains("[", literal=True)
        done.append(terms.filter(~has_bracket))
        if not has_bracket.any():
            return pl.concat(done)
        terms = _expand_first_bracket(terms.filter(has_bracket), host_lists, most)
    raise InputError(f"The host list {host_lists[terms['index'][0]]!r} has too many brackets.")


def _expand_first_bracket(terms: pl.DataFrame, host_lists: pl.Series, most: int) -> pl.DataFrame:
    ends = pl.col("range").str.extract_groups(r"^(?<low>[0-9]{1,18})(?:-(?<high>[0-9]{1,18}))?$")
    ranges = (
        terms.select("index", pl.col("node").str.extract_groups(_FIRST_BRACKET).struct.unnest())
        .with_columns(pl.col("range").str.split(","))
        .explode("range")
        .with_columns(ends.struct.unnest())
        .with_columns(
            digits=pl.col("low").str.len_bytes(),
            low=pl.col("low").cast(pl.Int64),
            high=pl.coalesce("high", "low").cast(pl.Int64),
        )
        .with_columns(count=(pl.col("high") - pl.col("low") + 1).clip(0, _MAX_NAMES).fill_null(0))
    )
    faults = {
        "has a range that is not like 01-16": pl.col("count") == 0,
        f"names more than {MAX_NODES:,} nodes": pl.col("count").sum().over("index") > MAX_NODES,
        f"takes the total past {most:,} nodes": pl.col("count").cum_sum() > most,
    }
    for fault, test in faults.items():
        if len(bad := ranges.filter(test)):
            raise InputError(f"The host list {host_lists[bad['index'][0]][:80]!r} {fault}.")

    number = pl.col("number").cast(pl.String).str.zfill(pl.col("digits"))
    return (
        ranges.with_columns(number=pl.int_ranges("low", pl.col("high") + 1))
        .explode("number")
        .select("index", node=pl.concat_str("prefix", number, "suffix"))
    )
