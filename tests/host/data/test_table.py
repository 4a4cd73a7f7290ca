"""A table gives the same numbers however it was saved, or says what is in doubt and where."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidegate import InputError
from tidegate.data.table import read_table

VALUES = [[1013.25, -0.5], [1012.0, 2.75], [1014.5, 0.125]]
PLAIN = "1013.25,-0.5\n1012,2.75\n1014.5,0.125\n"
GERMAN = PLAIN.replace(",", ";").replace(".", ",")
HEADED = "p,t\n" + PLAIN


def each_row(form, text=PLAIN):
    return "".join(form.format(row, n=n) + "\n" for n, row in enumerate(text.splitlines()))


DATED = each_row("2024-03-0{n} 10:00,{}")


@pytest.fixture
def read(tmp_path):
    def table(text, width=2, encoding="utf-8", **options):
        (tmp_path / "x.csv").write_bytes(text.encode(encoding))
        values, table.notes = read_table(tmp_path / "x.csv", width, **options)
        return values.tolist()

    return table


SAVED = {
    "plain": PLAIN,
    "header": HEADED,
    "no last newline": HEADED.strip(),
    "CRLF": HEADED.replace("\n", "\r\n"),
    "CR": HEADED.replace("\n", "\r"),
    "CR CR LF": HEADED.replace("\n", "\r\r\n"),
    "tabs": HEADED.replace(",", "\t"),
    "bars": HEADED.replace(",", " | "),
    "aligned": each_row("  {} ", HEADED.replace(",", "    ")),
    "savetxt": "# " + HEADED.replace(",", " "),
    "comments": "# by logger 7, v1.2\n" + HEADED.replace("1012", "# restarted, 2\n1012"),
    "spaces after commas": HEADED.replace(",", ", "),
    "decimal commas": "p;t\n" + GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "decimal commas and spaces": GERMAN.replace(";", " "),
    "quoted": each_row('"{}"', HEADED.replace(",", '","')),
    "quoted decimal commas": each_row('"{}"', GERMAN.replace(";", '","')),
    "thousands": '"1,013.25",-0.5\n"1,012",2.75\n"1,014.5",0.125',
    "German thousands": GERMAN.replace("101", "1.01"),
    "French thousands": GERMAN.replace("101", "1\u202f01").replace("-", "−"),
    "exponents": "1,01325E+03;-5E-01\n1012;+2,75\n1014,5;,125",
    "sep line": "sep=;\np;t\n" + GERMAN,
    "title": "Station 12, March 2024\n\n" + HEADED,
    "padded title": "Station 12,\n,\n" + HEADED,
    "title and no header": "Station 12\n" + PLAIN,
    "title over dates": "Station,,\n" + DATED,
    "settings": "Rate,100\nGain,2.5\n\ntime,p,t\n" + DATED,
    "settings as wide": "Rate,100\nGain,2.5\n" + HEADED,
    "units": "p,t\nhPa,-\n" + PLAIN,
    "names with digits": "PM2.5,ch 2\n" + PLAIN,
    "name of two lines": '"p\n(hPa)",t\n' + PLAIN,
    "empty rows": "\n" + HEADED.replace("1012", ",\n \n1012") + ",\n\n",
    "empty columns": each_row(",{},,", HEADED),
    "trailing commas on the data": "p,t\n" + each_row("{},"),
    "trailing comma on the header": "p,t,\n" + PLAIN,
    "dates": "time,p,t\n" + DATED,
    "dates and no header": DATED,
    "dates with spaces": each_row("{n} Jan 2024 10:00,{}"),
    "German dates": each_row("0{n}.03.2024;{}", GERMAN),
    "labels": each_row('{},"north; or, south"'),
    "names like numbers": each_row("2024_0{n},{}"),
    "index": each_row("{n},{}"),
    "pandas": ",p,t\n" + each_row("{n},{}"),
    "pandas with no names": ",0,1\n" + each_row("{n},{}"),
    "seconds": "Time (s),p,t\n" + each_row("0.{n}1,{}"),
    "Unix time": each_row("17000000{n}{n},{}"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_however_it_is_saved(read, text):
    assert read(text) == VALUES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_names_are_found_in_any_usual_encoding(read, encoding):
    text = "Höhe;Temp °C\n" + GERMAN
    assert read(text, 1, encoding, columns=["temp °c"]) == [[row[1]] for row in VALUES]


@pytest.mark.parametrize(
    ("header", "encoding"),
    [("время;ход", "cp1251"), ("rychlosť;čas", "cp1250"), ("温度;湿度", "cp932")],
)
def test_other_code_pages_give_the_same_numbers(read, header, encoding):
    assert read(f"{header}\n{GERMAN}", 2, encoding) == VALUES


@pytest.mark.parametrize(
    "text", ["1.5\n-0.25\n3", "v\n1.5\n\n-0.25\n3\n", "Log\nv\n1,5\n-0,25\n3", '"1,5"\n"-0,25"\n3']
)
def test_one_column(read, text):
    assert read(text, 1) == [[1.5], [-0.25], [3]]


@pytest.mark.parametrize("above", ["p,t\nhPa,K\n", "Operator,Sam\np,t\n"])
def test_names_are_found_above_units_and_below_a_title(read, above):
    assert read(above + PLAIN, columns=["t,p"]) == [row[::-1] for row in VALUES]


def test_what_is_left_out_is_listed(read):
    read("Log\ntime,p,t,site\n" + each_row("2024-03-0{n},{},north").replace("\n", "\n\n", 1))
    assert read.notes == [
        "x.csv: 3 rows from lines 3 to 6, less 1 with no data",
        "Columns read: 2 (p), 3 (t)",
        "Columns left out: 1 (time), 4 (site)",
    ]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (["c,a"], [3, 1]),
        (["C", "a"], [3, 1]),
        (["3, 1"], [3, 1]),
        (["2-3"], [2, 3]),
        (["3-"], [3, 4]),
        (["b, x", "#4"], [2, 4]),
    ],
)
def test_columns_by_name_or_number(read, columns, expected):
    assert read('a,"b, x",c,d\n1,2,3,4', columns=columns) == [expected]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (HEADED.replace("2.75", ""), {}, "line 3, column 2 (t) is empty"),
        (HEADED.replace("-0.5", ""), {}, "line 2, column 2 (t) is empty"),
        (PLAIN.replace("1013.25", ""), {}, "line 1, column 1 is empty"),
        ("time,p,t\n2024-02-28,,\n" + DATED, {}, "line 2, column 2 (p) is empty"),
        ("2024-02-28,,\n" + DATED, {}, "line 1, column 2 is empty"),
        ('v\n""\n1.5', {"width": 1}, "line 2, column 1 (v) is empty"),
        ("v\nabout 1.5\n2.5", {"width": 1}, "line 2, column 1 (v) holds 'about 1.5'"),
        ("p,t\nn/a,n/a\n" + PLAIN, {}, "line 2, column 1 (p) holds 'n/a'"),
        (PLAIN.replace("-0.5", "oops"), {}, "line 1, column 2 holds 'oops'"),
        (HEADED.replace("2.75", "NaN"), {}, "line 3, column 2 (t) holds 'NaN'"),
        (HEADED.replace("2.75", "1e999"), {}, "holds '1e999'"),
        (each_row("{}%"), {}, "line 1, column 2 holds '-0.5%'"),
        (HEADED + HEADED, {}, "line 5, column 1 (p) holds 'p'"),
        (GERMAN.replace("2,75", "2.75"), {}, "line 2, column 2 holds 2.75, but"),
        (HEADED.replace(",2.75", ""), {}, "line 3 has 1 column where the other rows have 2"),
        (HEADED.replace(",-0.5", ""), {}, "line 2 has 1 column"),
        (HEADED.replace("2.75", "2,75"), {}, "line 3 has 3 columns"),
        ("p,t\n1,5,2,5\n3,5,4,5", {}, "line 1 names 2 columns, but the rows below have 4"),
        (each_row("{},a").replace(",a", ',"a', 1), {}, "line 1 has a quotation mark"),
        (HEADED, {"width": 3}, "takes 3 columns, but from line 2 there are 2 of numbers"),
        (HEADED, {"width": 1}, "1 (p), 2 (t); choose with --columns"),
        (HEADED, {"columns": ["p"]}, "--columns chooses 1, but the model takes 2"),
        (HEADED, {"columns": ["p,q"]}, "no column 'q'; expected numbers from 1 to 2, or names"),
        (HEADED, {"columns": ["0,1"]}, "no column '0'"),
        ("p,p\n" + PLAIN, {"columns": ["p,p"]}, "give '#1' or '#2'"),
        ("2,1\n" + PLAIN, {"columns": ["1,2"], "lines": "2-"}, "give '#2' or '#1'"),
        (HEADED, {"lines": "x"}, "expected FIRST-LAST"),
        (HEADED, {"lines": "9-"}, "no numbers in those --lines"),
        ("p,t\n", {}, "no numbers"),
        ("", {}, "no numbers"),
        ("PK\3\4\0\0\1\2" * 9, {}, "not a text file"),
    ],
)
def test_a_fault_is_placed(read, text, options, message):
    with pytest.raises(InputError) as error:
        read(text, **options)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("text", "width", "advice", "expected"),
    [
        ("1,234;5\n2,345;7", 2, "--decimal comma", [[1.234, 5], [2.345, 7]]),
        ('"1,234",5\n"2,345",7', 2, "--decimal point", [[1234, 5], [2345, 7]]),
        ("1.234;5\n987;7", 2, "--decimal comma", [[1234, 5], [987, 7]]),
        ("v\n1,5\n2,7", 1, "--decimal comma", [[1.5], [2.7]]),
        ("0,1\n" + PLAIN, 2, "--lines 2-", VALUES),
        ("400,410\n" + PLAIN, 2, "--lines 2-", VALUES),
        ("400,410\n" + PLAIN, 2, "--lines 1-", [[400, 410], *VALUES]),
        ("time,1.5,2.5\n" + DATED, 2, "--lines 2-", VALUES),
        (HEADED + "3039.75,2.375\n", 2, "--lines 2-4", VALUES),
        (HEADED + "3039.75,2.375\n", 2, "--lines 2-5", [*VALUES, [3039.75, 2.375]]),
        (DATED + "Mittel,1013.25,0.79\n", 2, "--lines 1-3", VALUES),
        (each_row("a,{}") + "Average,1013.25,0.79\n", 2, "--lines 1-3", VALUES),
        (each_row("{n},{}") + ",1013.25,0.79\n", 2, "--lines 1-3", VALUES),
        (each_row("{n},{}"), 3, "--columns 1-3", [[n, *row] for n, row in enumerate(VALUES)]),
        (each_row("{n},{}"), None, "--columns 2,3", VALUES),
    ],
)
def test_a_doubt_is_asked_and_the_advice_settles_it(read, text, width, advice, expected):
    with pytest.raises(InputError, match=advice):
        read(text, width)
    option, value = advice.removeprefix("--").split()
    assert read(text, width, **{option: [value] if option == "columns" else value}) == expected


@given(
    seed=st.integers(0, 999),
    shape=st.tuples(st.integers(1, 600), st.integers(1, 5)),
    delimiter=st.sampled_from(",;\t"),
    mark=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_csv_writer_writes_is_read(tmp_path_factory, seed, shape, delimiter, mark, quoting):
    values, text = np.random.default_rng(seed).normal(0, 100, shape), io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting)
    writer.writerow(["when", *(f"f{n}" for n in range(shape[1]))])
    writer.writerows(["1 May, 2024", *(str(v).replace(".", mark) for v in row)] for row in values)
    (path := tmp_path_factory.mktemp("table") / "x.csv").write_text(text.getvalue())
    np.testing.assert_array_equal(read_table(path, shape[1])[0], values)
