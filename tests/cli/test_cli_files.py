"""Arrays and text as the command's inputs. NumPy writes the arrays."""

import csv
import io

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

import tiny_models as tiny
from helpers import random_array


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("code", ["|b1", "|i1", "<u2", ">i2", ">f2", "<f4", ">f4", ">f8", ">i8"])
def test_npy_in_either_byte_order_and_axis_order(feed, code, order):
    native = np.dtype(code).newbyteorder("=")
    array = random_array(np.random.default_rng(0), native, (2, 3, 5))
    content = npy(array.astype(code, order=order))
    assert_array_equal(feed(content, [2, None, 5], native), array, strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("shape", [(), (4,), (0, 2)])
def test_npy_of_any_version_and_size(feed, shape, version):
    array = np.full(shape, 1.5, np.float32)
    assert_array_equal(feed(npy(array, version), shape), array, strict=True)


SIX = npy(np.zeros((2, 3), np.float32))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy(np.zeros((2, 3))), "needs type float32 but got float64"),
        (npy(np.zeros((3, 2), np.float32)), "needs shape [2,3] but got [3,2]"),
        (npy(np.zeros(2, complex)), "c16"),
        (npy(np.array([None])), "plain numbers"),
        (npy(np.zeros(2, "f4,i4")), "records"),
        (SIX[:7], "truncated"),
        (SIX[:40], "truncated"),
        (SIX[:-1], "truncated"),
        (SIX + SIX, "one array"),
        (SIX.replace(b"shape", b"shade"), "damaged"),
        (SIX.replace(b"(2, 3), }        ", b"(99999999999, 3)}"), "truncated"),
        (b"", "empty"),
        (b"PK\x03\x04\0", ".npz"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_array_is_refused(feed, content, message):
    assert message in feed(content, [2, 3], status=1)


TEXTS = [
    "1.5 -2 3\n4 5 0.25",
    "1.5,-2,3\r\n4,5,0.25\r\n",
    "1.5, -2, 3,\r4, 5, .25,\r",
    "\n1.5\t-2\t3\n\n4\t5\t2.5e-1\n\n",
    "1,5;-2;3\n;;\n4;5;0,25\n",
    '"1.5","-2","+3"\n,,\n"4","5","0.25"',
    "# from numpy; two rows\n[[1.5, -2., 3.],\n [4., 5., 0.25]]",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", TEXTS)
def test_text_as_people_save_it(feed, text, encoding):
    assert_array_equal(feed(text.encode(encoding), [None, 3]), [[1.5, -2, 3], [4, 5, 0.25]])


def test_integers_in_text_are_exact(feed):
    text = b"9223372036854775807 -9007199254740993 1.000e+02"
    assert feed(text, [None, None], "int64").tolist() == [[2**63 - 1, -(2**53) - 1, 100]]


@pytest.mark.parametrize(
    ("text", "shape", "dtype", "message"),
    [
        ("1 2 3", [2, 2], "float32", "needs 4 numbers, but the file has 3"),
        ("1 2 3", [None, 2], "float32", "a multiple of 2"),
        ("1,2,\n3,4,\n5,6,", [None, 3], "float32", "line 1 has 2 numbers"),
        ("#N/A,2\n3,4", [None, 2], "float32", '"#N/A" is not a number'),
        ('"3,000.5",2', [None], "float32", '"3,000.5" is not one number'),
        ("1\n2", [None, None], "float32", "--shape"),
        ("a,b\n1,2", [2], "float32", 'line 1: "a" is not a number'),
        ("1,2\n3,,4", [None], "float32", "line 2 has an empty field"),
        ("0,5\t0,25", [None], "float32", "use a point for decimals"),
        ("0\n256", [2], "uint8", 'line 2: input "x" needs uint8, which can\'t hold 256'),
        ("0.5", [1], "int32", "can't hold 0.5"),
        ("1e39", [1], "float32", "can't hold 1e39"),
        (" \n", [1], "float32", "no numbers"),
    ],
)
def test_bad_text_is_refused(feed, text, shape, dtype, message):
    assert message in feed(text.encode(), shape, dtype, status=1)


@pytest.mark.parametrize(
    ("text", "shape", "message"),
    [
        # Empty cells.
        ("1,2\n3,\n4,\n5,6", [None, 2], "line 2 has 1 number"),
        ("1,2\n3,\n4,\n5,6", [3, 2], "line 2 has 1 number"),
        ("1;2\n3;\n4;\n5;6", [None, 2], "line 2 has 1 number"),
        ("1 2\n3\n4\n5 6", [None, 2], "line 2 has 1 number"),
        ("1\t2\n\t3\n\t4", [None, 2], "line 2 has an empty field"),
        ("1\t\t2\n3\t\t4", [None, 2], "line 1 has an empty field"),
        (",1\n,2", [None, 2], "line 1 has an empty field"),
        ("1,\n2,", [None, 2], "line 1 has 1 number"),
        ('1\n""\n3', [None], "line 2 has an empty field"),
        ("1\n\n3", [1, None], "line 2 is blank"),
        ("[[1, 2], [3], [4]]", [None, 2], "has 1 number"),
        # Commas within numbers.
        ("0,5\n1,25\n-2,75", [1, None], "decimal mark"),
        ("0,5\n1,25\n-2,75", [1, 6], "decimal mark"),
        ("0,5\n1\n2,5E-3", [None], "decimal mark"),
        ("0,5", [None], "decimal mark"),
        ("0,5 1,25", [None], "use a point for decimals"),
        ('"0,5","1,25"', [None], "use a point for decimals"),
        ("1,05\n2,5", [None, 2], "use a point for decimals"),
        ("-0,5\n2,5", [None, 2], "use a point for decimals"),
        ("1.000,5;2", [None], "thousands"),
        ("1.000;2,5", [None], "thousands"),
        # The wrong width.
        ("1,2\n3,4\n5,6\n7,8", [None, 4], "takes no pairs"),
        ("1 2\n3 4\n5 6\n7 8", [None, 4], "line 1 has 2 numbers"),
        ("1 2\n3 4\n5 6\n7 8", [2, 4], "line 1 has 2 numbers"),
        ("1 2 3 4\n5 6 7 8", [None, 2], "line 1 has 4 numbers"),
        ("1 2 3 4", [None, 2], "line 1 has 4 numbers"),
        ("1\n2\n3\n4", [None, 2], "line 1 has 1 number"),
        ("1 2 3\n4 5 6", [1, None], "line 1 has 3 numbers"),
        ("[[1, 2, 3], [4, 5, 6]]", [3, 2], "line 1 has 3 numbers"),
        ("0,1,2\n0.5,1.5,2.5", [None, 3], "heading"),
    ],
)
def test_a_table_whose_numbers_could_shift_is_refused(feed, text, shape, message):
    refusal = feed(text.encode(), shape, status=1)
    assert "input: " in refusal and message in refusal


@pytest.mark.parametrize(
    ("text", "shape", "found"),
    [
        ("1,2\n3,4\n5,6", [None, 2], (3, 2)),
        ("1,2,\n3,4,\n5,6,", [None, 2], (3, 2)),
        ("1 2 3 4 5 6", [2, 3], (2, 3)),
        ("1 2 3 4 5 6", [None, None], (1, 6)),
        ("1,2,3,4,5,6", [1, None], (1, 6)),
        ("1\n2\n3\n4\n5\n6\n\n", [1, None], (1, 6)),
        ("1\n2\n3\n\n4\n5\n6", [2, 3], (2, 3)),
        ("1\n2\n3\n4\n5\n6", [None, 6], (1, 6)),
        ("1 2 3\n4 5 6", [1, 6], (1, 6)),
        ("1 2 3\n4 5 6", [None, 2, 3], (1, 2, 3)),
        ("1 2 3 4 5 6", [None, 2, 3], (1, 2, 3)),
        ("1, 2, 3, 4,\n5, 6", [2, 3], (2, 3)),
        ("[[1 2\n  3]\n [4 5\n  6]]", [None, 3], (2, 3)),
        ("[\n\t[\n\t\t1,\n\t\t2,\n\t\t3\n\t],\n\t[4, 5, 6]\n]", [None, 3], (2, 3)),
        ("1,0;\n2,0;\n3;\n4;\n5;\n6;", [None], (6,)),
    ],
)
def test_a_layout_with_one_reading_is_read(feed, text, shape, found):
    assert_array_equal(feed(text.encode(), shape), np.arange(1, 7).reshape(found))


def test_a_shape_folds_a_plain_list(feed):
    assert feed(b"1 2 3 4", [None, 2], "float32", "--shape", "2,2").tolist() == [[1, 2], [3, 4]]


def test_a_vast_table_is_refused_before_its_end(feed):
    assert "has over" in feed(b"1 " * 3_000_000 + b"never read", [4], status=1)


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data(), separator=st.sampled_from(",;\t"), ending=st.sampled_from(["\n", "\r\n"]))
def test_a_table_is_read_as_written_or_refused(feed, data, separator, ending):
    """The csv module writes it, with or without gaps, for an input of its width or of another."""
    rows, width, needed = (data.draw(st.integers(2, 4)) for _ in range(3))
    table = data.draw(arrays(np.float32, (rows, width), elements=st.integers(-99, 99))) / 4
    cells = [[str(x).replace(".", "," if separator == ";" else ".") for x in row] for row in table]
    gaps = data.draw(st.dictionaries(st.integers(0, rows - 1), st.integers(0, width - 1)))
    for row, column in gaps.items():
        cells[row][column] = ""
    csv.writer(stream := io.StringIO(), delimiter=separator, lineterminator=ending).writerows(cells)
    content = stream.getvalue().encode()
    # An empty last column is no more than a separator at the end of each row.
    if gaps == dict.fromkeys(range(rows), width - 1):
        table, gaps = table[:, :-1], {}
    if gaps or table.shape[1] != needed:
        assert "input: " in feed(content, [None, needed], status=1)
    else:
        assert_array_equal(feed(content, [None, needed]), table)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1 2\n3 4\n5 6", "line 1 has 2 numbers"),
        (b"1,2,3\n4,,5,6", "empty field"),
        (b"0,5\n1,5\n2,5", "decimal mark"),
    ],
)
def test_every_command_reads_tables_in_the_same_way(cli, tmp_path, content, message):
    model = tiny.saved(tmp_path, tiny.identity([2, 3]))
    good, bad = tiny.saved(tmp_path, SIX, "good"), tiny.saved(tmp_path, content, "bad")
    for arguments in (
        ["bench", model, bad],
        ["compare", model, good, "--expect", bad],
        ["execute-network", "-m", model, "-c", "CpuRef", "-d", bad],
        ["execute-network", "-m", model, "-c", "CpuRef", "-d", good, "-C", bad],
    ):
        assert message in cli(*arguments, status=1).stderr


def test_execute_network_does_not_refold_an_array(cli, tmp_path):
    model = tiny.saved(tmp_path, tiny.identity([1, 3, 2]))
    command = ["execute-network", "-m", model, "-c", "CpuRef", "-d"]
    assert "float32[2,3]" in cli(*command, tiny.saved(tmp_path, SIX, "x"), status=1).stderr
    flat = tiny.saved(tmp_path, npy(np.arange(6, dtype=np.float32)), "x")
    assert "4.000000 5.000000" in cli(*command, flat).stdout


@pytest.mark.parametrize(("dtype", "number"), [("float64", 0.1 + 0.2), ("uint64", 2**64 - 1)])
def test_execute_network_writes_wide_numbers_in_full(cli, tmp_path, dtype, number):
    model = tiny.saved(tmp_path, tiny.identity([1], dtype))
    file = tiny.saved(tmp_path, str(number).encode(), "x")
    cli("execute-network", "-m", model, "-c", "CpuRef", "-d", file, "-w", tmp_path / "y")
    assert (tmp_path / "y").read_text().split()[-1] == str(number)
