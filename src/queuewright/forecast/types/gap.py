"""Request against allocation: which GPU types jobs asked for, and which they were given."""

import polars as pl

ANY, SEVERAL = "any type", "several types"


def flows(asked: pl.Series, given: pl.Series) -> pl.DataFrame:
    """The `jobs` of each pair of `asked` and `given`, most first, and whether it is `as_asked`."""
    pairs = pl.DataFrame({"asked": asked, "given": given}).cast(pl.String).drop_nulls("given")
    is_mixed = pl.col("given").str.contains(",", literal=True)
    return (
        pairs.group_by("asked", given=pl.when(is_mixed).then(pl.lit(SEVERAL)).otherwise("given"))
        .agg(jobs=pl.len())
        .with_columns(
            pl.col("asked").fill_null(ANY), as_asked=as_asked(pl.col("asked"), pl.col("given"))
        )
        .sort("jobs", "asked", "given", descending=[True, False, False])
    )


def as_asked(asked: pl.Expr, given: pl.Expr) -> pl.Expr:
    """A request may list several types that would do."""
    choices = asked.str.to_lowercase().str.replace_all("|", ",", literal=True).str.split(",")
    return choices.list.contains(given.str.to_lowercase()).fill_null(False)
