"""Slurm's host lists, such as `gpu[01-04,07],rack[1-2]n[1-8]`."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from operator import itemgetter

import polars as pl

from queuewright.errors import InputError
from queuewright.model.cluster import MAX_NODES

_BRACKET = r"\[[^\[\]]*\]"
_TERM = rf"(?:[^,\[\]\s]|{_BRACKET})+"
_FIRST_BRACKET = r"^(?<prefix>[^\[]*)\[(?<range>[^\]]*)\](?<suffix>.*)$"
_MAX_BRACKETS = 8
_MAX_NAMES = 300_000_000
_MAX_NAME_BYTES = 255
_MAX_DIGITS = 18
_MAX_RANGE = 65_536  # Slurm refuses a longer one
_NUMBERS = re.compile(r"[0-9]+")


class HostListError(InputError):
    """One of several host lists, the one at `index`, is at fault."""

    def __init__(self, host_lists: pl.Series, index: int, fault: str) -> None:
        super().__init__(f"The host list {host_lists[index][:80]!r} {fault}.")
        self.index, self.fault = index, fault


def is_host_name(name: str) -> bool:
    """Whether a host list can hold it."""
    return re.fullmatch(r"[^,\[\]\s]{1,255}", name) is not None


def natural(name: str) -> str:
    """The sort key that puts n2 before n10, as Slurm does."""
    return _NUMBERS.sub(lambda number: number[0].zfill(_MAX_DIGITS), name) + "\0" + name


def fold(names: Iterable[str]) -> str:
    """A host list that has each of the names once, sorted."""
    return fold_in_order(sorted(set(names), key=natural))


def fold_in_order(names: Iterable[str]) -> str:
    """The host list that `names_in` turns into these names, in this order.

    Only a number that ends a name is folded: Slurm before 23.11 takes no text after a bracket.
    """
    terms = []
    for prefix, alike in groupby(map(_split, names), key=itemgetter(0)):
        for numbered, numbers in groupby(map(itemgetter(1), alike), key=bool):
            ranges = _ranges(numbers) if numbered else []
            if not numbered:
                terms += [prefix for _ in numbers]
            elif len(ranges) == 1 and "-" not in ranges[0]:
                terms.append(prefix + ranges[0])
            else:
                terms.append(f"{prefix}[{','.join(ranges)}]")
    return ",".join(terms)


def _split(name: str) -> tuple[str, str]:
    prefix = name.rstrip("0123456789")
    return (prefix, name[len(prefix) :]) if len(name) - len(prefix) < 10 else (name, "")


def _ranges(numbers: Iterable[str]) -> list[str]:
    ranges: list[str] = []
    low = following = ""
    for number in numbers:
        if number == following and int(number) - int(low) < _MAX_RANGE:
            ranges[-1] = f"{low}-{number}"
        else:
            ranges.append(low := number)
        following = str(int(number) + 1).zfill(len(low))
    return ranges


def names_in(host_lists: Sequence[str], most: int = MAX_NODES) -> list[list[str]]:
    """The names in each list, in the order written. All lists together may hold `most`."""
    whole = pl.Series(host_lists, dtype=pl.String)
    terms = _terms(whole)
    try:
        nodes = expand(terms["node"], most).sort("index", maintain_order=True)
    except HostListError as error:
        raise HostListError(whole, terms["index"][error.index], error.fault) from None
    if len(nodes) > most:
        raise HostListError(whole, len(whole) - 1, f"takes the total past {most:,} nodes")
    owner = terms["index"].gather(nodes["index"])
    totals = owner.search_sorted(pl.int_range(len(whole) + 1, eager=True)).to_list()
    names = nodes["node"].to_list()
    return [names[start:end] for start, end in pairwise(totals)]


def expand(host_lists: pl.Series, most: int = _MAX_NAMES) -> pl.DataFrame:
    """A row for each node of each list: the list's `index` and the `node`, in no set order.

    A history has a list for each job, so they are expanded together and not one by one.
    """
    terms = _terms(host_lists)
    done = []
    for _ in range(_MAX_BRACKETS + 1):
        has_bracket = terms["node"].str.contains("[", literal=True)
        done.append(terms.filter(~has_bracket))
        if not has_bracket.any():
            return pl.concat(done)
        terms = _expand_first_bracket(terms.filter(has_bracket), host_lists, most)
    raise HostListError(host_lists, terms["index"][0], "has too many brackets")


def _terms(host_lists: pl.Series) -> pl.DataFrame:
    if len(bad := host_lists.str.replace_all(_BRACKET, "").str.contains(r"[\[\]]").arg_true()):
        raise HostListError(host_lists, bad[0], "has a bracket without its partner")
    terms = host_lists.str.extract_all(_TERM).to_frame("node")
    return terms.with_row_index().explode("node").drop_nulls()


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
    # Each comma in a later bracket is one more name at least. This refuses before they are made.
    names = pl.col("count") * (pl.col("suffix").str.count_matches(",", literal=True) + 1)
    length = pl.col("prefix").str.len_bytes() + pl.col("suffix").str.len_bytes()
    faults = {
        f"has a name longer than {_MAX_NAME_BYTES} letters": length > _MAX_NAME_BYTES,
        "has a range that is not like 01-16": pl.col("count") == 0,
        f"names more than {MAX_NODES:,} nodes": names.sum().over("index") > MAX_NODES,
        f"takes the total past {most:,} nodes": names.cum_sum() > most,
    }
    for fault, test in faults.items():
        if len(bad := ranges.filter(test)):
            raise HostListError(host_lists, bad["index"][0], fault)

    number = pl.col("number").cast(pl.String).str.zfill(pl.col("digits"))
    return (
        ranges.with_columns(number=pl.int_ranges("low", pl.col("high") + 1))
        .explode("number")
        .select("index", node=pl.concat_str("prefix", number, "suffix"))
    )
