import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from queuewright import InputError
from queuewright.model.hostlist import expand, fold, fold_in_order, names_in


def names(text):
    return sorted(expand(pl.Series([text], dtype=pl.String))["node"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("n1", "n1"),
        ("n[8-10]", "n10 n8 n9"),
        ("n[08-10,14],login", "login n08 n09 n10 n14"),
        ("r[1-2]n[01-02]-ib", "r1n01-ib r1n02-ib r2n01-ib r2n02-ib"),
        ("cpn-u22-[16-17],cpn-u23-[17,25]", "cpn-u22-16 cpn-u22-17 cpn-u23-17 cpn-u23-25"),
        ("", ""),
        (None, ""),
    ],
)
def test_lists_expand_as_in_slurm(text, expected):
    assert names(text) == expected.split()


def test_each_node_keeps_the_index_of_its_list():
    rows = expand(pl.Series(["a[1-2]", None, "b"])).sort("index", "node").rows()
    assert rows == [(0, "a1"), (0, "a2"), (2, "b")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("n[1-999999999]", "more than 200,000"),
        ("a[1-1000]b[1-1000]", "more than 200,000"),
        ("n[5-1]", "range"),
        ("n[a-b]", "range"),
        ("n[]", "range"),
        ("n[1-4", "bracket"),
        ("n1-4]", "bracket"),
        ("n" + "[1]" * 9, "brackets"),
    ],
)
def test_a_list_that_is_too_large_or_malformed_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        names(text)


@given(st.text("n0129-,[] ", max_size=14))
def test_any_text_gives_plain_names_or_our_error(text):
    try:
        assert not set("".join(names(text))) & set("[], ")
    except InputError as error:
        assert "host list" in str(error)  # noqa: PT017


def test_folding_sorts_by_number_and_keeps_the_zeros():
    assert (
        fold(["n10", "n9", "login", "gpu08", "gpu10", "gpu09", "n9"]) == "gpu[08-10],login,n[9-10]"
    )


@given(st.lists(st.text("n019-", min_size=1, max_size=4)))
def test_folded_names_expand_in_their_order(nodes):
    assert names_in(["first", fold_in_order(nodes), ""]) == [["first"], nodes, []]
