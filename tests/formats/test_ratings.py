import gzip

import polars as pl
import pytest

from queuewright.errors import InputError
from queuewright.formats import source
from queuewright.formats.ratings import read_ratings

ROWS = [(1, 10, 4.5), (2, 10, 3.0), (2, 30, -1.0)]
SAME = {
    "CSV": "userId,movieId,rating,timestamp\n1,10,4.5,9\n2,10,3,9\n2,30,-1,9\n",
    "TSV without a header": "1\t10\t4.5\t9\n2\t10\t3\t9\n2\t30\t-1\t9",
    "MovieLens": "1::10::4.5::9\n2::10::3::9\n2::30::-1::9\n",
    "ids with a point": "1.0,10.0,4.5\n2.0,10.0,3.0\n2.0,30.0,-1.0\n",
    "LIBMF": "1 10 4.5\n2 10 3\n2 30 -1\n",
    "aligned": "  1\t 10  4.5 \n  2  10    3\n\n  2  30 -1e0\n",
    "columns in another order": "Rating,Item ID,User ID\r\n4.5,10,1\r\n3,10,2\r\n-1,30,2\r\n",
    "other names": "job,gpu,speed\n1,10,4.5\n2,10,3\n2,30,-1\n",
    "a data frame's index": ",job,gpu,speed\n0,1,10,4.5\n1,2,10,3\n2,2,30,-1\n",
    "European": "\ufeffIn 2024;;\n;;\nuser;item;rating\n1;10;4,5\n;;\n2;10;3\n2;30;-1\n",
    "quoted and padded": '"user","item","rating"\n"1", 10 ,"4.5"\n2,10,3\n2,30,-1\n',
    "two files joined": "user,item,rating\n1,10,4.5\nuser,item,rating\n2,10,3\n2,30,-1\n",
    "UTF-16": "1\t10\t4.5\n2\t10\t3\n2\t30\t-1\n".encode("utf-16"),
    "compressed": gzip.compress(b"1 10 4.5\n2 10 3\n2 30 -1\n"),
}


@pytest.fixture
def read(tmp_path):
    def read(content, *options):
        path = tmp_path / "ratings"
        if isinstance(content, pl.DataFrame):
            content.write_parquet(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_ratings(path, *options)

    return read


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_every_spelling_gives_the_same_ratings(read, content):
    ratings = read(content)
    assert ratings.table.rows() == ROWS
    assert ratings.rows_read == 3 + sum(ratings.skipped.values())


def test_parquet(read):
    frame = pl.DataFrame({"stars": [4.5, 3, -1], "user": [1.0, 2, 2], "item": [10, 10, 30]})
    assert read(frame).table.rows() == ROWS
    assert read(frame).table.dtypes == [pl.Int64, pl.Int64, pl.Float64]


@pytest.mark.parametrize("columns", [["B", "a", "d"], ["2", "1", "4"]])
def test_columns_are_chosen_by_name_or_number(read, columns):
    assert read("a,b,c,d\n10,1,0,4.5\n10,2,0,3\n30,2,0,-1\n", columns).table.rows() == ROWS


def test_one_id_that_is_not_a_plain_number_makes_text_of_all(read, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_CHARS", 64)
    table = read("7 1 1\n" * 50 + "007 1 1\n").table
    assert (set(table["user"]), set(table["item"])) == ({"7", "007"}, {1})


def test_ranks_get_every_rating_once(read, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_CHARS", 64)
    text = "".join(f"{i} 1 1\n" for i in range(100))
    for rank in range(3):
        assert list(read(text, (), (rank, 3)).table["user"]) == list(range(rank, 100, 3))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no ratings"),
        ("1,2\n3,4\n", "three or more columns"),
        ("%%MatrixMarket matrix\n2 2 1\n1 1 5\n", "not a table"),
        ("1 1 1\n\n1 2 nan\n", "line 3: The rating is NaN"),
        ("1 1 1\n1 2 -inf\n", "line 2: The rating is infinite"),
        ("user,item,rating\nann,x,good\nbob,y,1\n", "line 2: The rating 'good' is not a number"),
        ("user,item,rating\nann\nbob,y,1\n", "line 2: The item is missing"),
        ("1,1,\n1,2,1\n", "line 1: The rating is missing"),
        ("1 1\n1 2 1\n1 3 1\n", "line 1: The rating is missing"),
        ("1,1,1\n1,2,1\n1,3,4,5\n", "line 3: The row has more than 3 cells"),
        ("user,item,rating\n1,1,4,5\n1,2,3,5\n", "line 2: The row has more than 3 cells"),
        ("1;1;1,250\n", "decimals or thousands"),
        ("a,b,c,d\n1,2,3,4\n", "does not say which columns.*a, b, c, d"),
        (pl.DataFrame({"a": [1, None], "b": [1, 2], "c": [1, 2]}), "Row 2: The user is missing"),
        (pl.DataFrame({"a": [[1]], "b": [1], "c": [1]}), "user column holds List"),
        (b"PAR1 and no more", "damaged"),
    ],
)
def test_a_fault_is_named_with_its_line(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_the_real_files(data):
    lens = read_ratings(data / "ratings/ml-latest-small-ratings.csv.gz").table
    assert (len(lens), lens["user"].n_unique(), lens["rating"].min()) == (100_836, 610, 0.5)
    tweets = read_ratings(data / "ratings/movietweetings-100k.dat.gz").table
    assert (len(tweets), tweets["rating"].max()) == (100_000, 10)
