from datetime import date
from decimal import Decimal

import pytest

CLEAN = [(1, "Zoë", Decimal("1234.50"), date(2027, 1, 31)), (2, "a\nb", Decimal("0.25"), date(2027, 2, 1))]
SAVED = {
    "clean": 'id,name,total,day\n1,Zoë,1234.50,2027-01-31\n2,"a\nb",0.25,2027-02-01\n',
    "bom and crlf": '\ufeffid,name,total,day\r\n1,Zoë,1234.50,2027-01-31\r\n2,"a\nb",0.25,2027-02-01',
    "german": 'id;name;total;day\n1;Zoë;1.234,50;31.01.2027\n2;"a\nb";0,25;01.02.2027\n',
    "american": 'id,name,total,day\n1,Zoë,"1,234.50",1/31/2027\n2,"a\nb",0.25,2/1/2027\n',
    "tabs": 'id\tname\ttotal\tday\n1\tZoë\t1234.50\t2027-01-31\n2\t"a\nb"\t0.25\t2027-02-01\n',
    "title": 'Orders\n\nid,name,total,day\n1,Zoë,1234.50,2027-01-31\n\n2,"a\nb",0.25,2027-02-01\n\n',
    "padded": 'Orders,,,\n,,,\nid, name,total,day\n1,Zoë,1234.50,2027-01-31\n,,,\n2,"a\nb",0.25,2027-02-01\n',
    "spaced": 'id, name, total, day\n1, Zoë, "1,234.50", 2027-01-31\n2, "a\nb", 0.25, 2027-02-01\n',
    "french": 'id;name;total;day\n1;Zoë;1\xa0234,50;31 Jan 2027\n2;"a\nb";0,25;1 February 2027\n',
    "swiss": 'id;name;total;day\n1;Zoë;1\'234.50;Jan 31, 2027\n2;"a\nb";0.25;FEB 1, 2027\n',
    "old mac": 'id,name,total,day\r1,Zoë,1234.50 ,2027-01-31\r2,"a\nb",   0.25,2027-02-01\r',
    "quoted": (
        '"id","name","total","day",\n"1","Zoë","1234.50","2027-01-31",\n"2","a\nb","0.25","2027-02-01",\n'
    ),
}


@pytest.fixture
def copy(between, tmp_path):
    copy = between("csv", "duckdb")

    def save(text, encoding="utf-8", name="t.csv"):
        (next(tmp_path.glob("csv*")) / name).write_bytes(text.encode(encoding))

    copy.save = save
    return copy


@pytest.mark.parametrize("way", SAVED)
def test_a_file_gives_the_same_rows_however_it_was_saved(copy, way):
    copy.save(SAVED[way])
    copy.run()
    assert copy.destination("SELECT id, name, total, day FROM t") == CLEAN
    assert len(copy.destination.columns("t")) == 4


def test_text_that_looks_like_something_else_stays_as_it_is(copy):
    copy.save(f'zip,country,long,longer,hex,blank\n01234,NA,{2**53 + 1},{10**30},0x10,""\n5,NULL,1,1,1,\n')
    copy.run()
    assert copy.destination("FROM t") == [
        ("01234", "NA", 2**53 + 1, 10**30, "0x10", ""),
        ("5", "NULL", 1, 1, "1", None),
    ]


@pytest.mark.parametrize(("late", "value"), [("x", "x"), ("007", "007"), ("1.5", Decimal("1.5"))])
@pytest.mark.parametrize("task", [{}, {"where": "id >= 0"}], ids=["streamed", "filtered"])
def test_a_type_that_changes_late_is_noticed(copy, late, value, task):
    rows = "".join(f"{number},1,,{'-' * 100}\n" for number in range(15_000))
    copy.save(f"id,v,empty,padding\n{rows}15000,{late},5,-\n")
    assert copy.run(**task) == 15_001
    assert copy.destination("SELECT v, empty FROM t WHERE id = 15000") == [(value, 5)]


def test_a_value_larger_than_a_block_is_read(copy):
    copy.save(f'id,v\n1,"{"x" * 5_000_000}"\n')
    copy.run()
    assert copy.destination("SELECT length(v) FROM t") == [(5_000_000,)]


@pytest.mark.parametrize(
    ("text", "encoding", "cause", "options", "value"),
    [
        ("id,v\n1,01/02/2027\n", "utf-8", "dayFirst", {"dayFirst": True}, date(2027, 2, 1)),
        ("id;v\n1;1,234\n", "utf-8", "decimal", {"decimal": ","}, Decimal("1.234")),
        ("id,v\n1,Zoë\n", "cp1252", "encoding", {"encoding": "cp1252"}, "Zoë"),
        ("id,v\n1,Zoë\n", "utf-16", "encoding", {"encoding": "utf-16"}, "Zoë"),
        ("Item,Size\nid,v\n1,5\n", "utf-8", "header of two rows", {"skip": 1}, 5),
        ("Who,,Where\nid,v,w\na,b,c\n", "utf-8", "{skip: 1}", {"skip": 1}, "b"),
        ("id,v\nno.,\n1,5\n", "utf-8", "since 'no., ' follows", {"headerRows": 2}, 5),
        ("a,b,c\nid,v\n1,x\n", "utf-8", "row 2 has 2 fields", {"skip": 1}, "x"),
        ("a,b;v\nx,y;z\n", "utf-8", 'split at "," or at ";"', {"delimiter": ";"}, "z"),
        ("# made by\n# us, today\nu,v,w\n1,2,3\n", "utf-8", "{skip: 2,", {"skip": 2}, 2),
        ('id,v\n1,"(1,234)"\n', "utf-8", "decimal", {"decimal": "."}, -1234),
        ("id:v\n1:z\n", "utf-8", 'split at ":"', {"delimiter": ":"}, "z"),
        ("Title,,\nu,v,w\nx,y,z\n", "utf-8", "line 2 below a title", {"skip": 1}, "y"),
        ("id,v\n1,'a'\n", "utf-8", "apostrophes", {"quote": "'"}, "a"),
        ('id,v\n1,5" disk\n', "utf-8", "quote: ''", {"quote": ""}, '5" disk'),
        ('id,v\n1,"a\\"b"\n', "utf-8", "escape", {"escape": "\\"}, 'a"b'),
        ("v\n\nx\n", "utf-8", "emptyRows", {"emptyRows": "skip"}, "x"),
        ("v,2027\nx,5\n", "utf-8", "no header", {"headerRows": 1}, "x"),
    ],
)
def test_a_doubt_is_refused_with_the_option_that_settles_it(copy, text, encoding, cause, options, value):
    copy.save(text, encoding)
    assert cause in copy.refusal()
    copy.run(csv=options)
    assert copy.destination("SELECT v FROM t") == [(value,)]


def test_a_header_of_two_rows_is_joined_or_called_data_as_the_task_says(copy):
    copy.save("name,weight\n,kg\nbolt,2\n")
    copy.run(csv={"headerRows": 2})
    assert copy.destination('SELECT name, "weight kg" FROM t') == [("bolt", 2)]
    assert copy.run(csv={"headerRows": 1}, to="u") == 2


@pytest.mark.parametrize("dashes", ["-,-", ",-", "----,\N{EN DASH}"])
def test_a_row_of_dashes_under_the_header_is_not_taken_for_data(copy, dashes):
    copy.save(f"name,weight\n{dashes}\nbolt,2\n")
    assert "headerRows: 2" in copy.refusal()
    copy.run(csv={"headerRows": 2})
    assert copy.destination("SELECT name, weight FROM t") == [("bolt", 2)]


def test_a_tsv_file_is_written_with_tabs(between, tmp_path):
    copy = between("sqlite", "csv")
    copy.source.put("t", {"id": "bigint", "note": "text"}, [(1, "a,b")])
    assert [copy.run(to="t.tsv") for _ in range(2)] == [1, 0]
    assert next(tmp_path.glob("csv*/t.tsv")).read_text() == '"id"\t"note"\n1\t"a,b"\n'


@pytest.mark.parametrize("first", ["a,NA,x", "a,007,x", "a,unknown,1"])
def test_an_odd_first_row_is_no_header(copy, first):
    copy.save(f"name,n,m\n{first}\nb,5,{first[-1]}\n")
    assert copy.run() == 2


def test_a_ragged_row_is_never_dropped(copy):
    copy.save("id,v\n1,a\n2,b,extra\n3,c,extra\n4,d,extra\n")
    assert "row 3 has 3 fields" in copy.refusal()
    copy.save('id,v\n1,"open\n2,b\n')
    assert "never closed" in copy.refusal()
    copy.save('id,v\n1,"closed\n2,b"\n')
    assert copy.run() == 1


def test_other_words_for_null_can_be_named(copy):
    copy.save("id,v\n1,NA\n2,5\n")
    copy.run(csv={"nulls": "NA"})
    assert copy.destination("SELECT v FROM t") == [(None,), (5,)]


def test_another_days_values_fit_the_columns_of_the_first(copy):
    for row in ("1,01234,1.5,7", "1,5678,2,", "1,9,2.125,8"):
        copy.save(f"id,zip,total,n\n{row}\n")
        assert copy.run(key="id") == 1
    assert copy.destination("FROM t") == [(1, "9", Decimal("2.125"), 8)]


def test_a_header_alone_is_an_empty_table_and_an_empty_file_an_error(copy):
    copy.save("id,v\n")
    assert copy.run() == 0
    copy.save("")
    assert "is empty" in copy.refusal()


def test_a_table_may_be_named_with_its_suffix(copy):
    copy.save("id\n1\n")
    assert copy.run("REPLICATE [t.csv]") == 1
    assert copy.run(table="t.csv") == 0
    assert copy.destination("FROM t") == [(1,)]


def test_amounts_are_decimals_and_measurements_doubles(copy):
    copy.save("amount,measured,long\n1.5,2.0,0.1234567890123456789\n2.25,1.4142135623730951,1\n")
    copy.run()
    assert copy.destination("FROM t LIMIT 1") == [(Decimal("1.5"), 2.0, Decimal("0.1234567890123456789"))]
    assert [row[1] for row in copy.destination("DESCRIBE t")] == ["DECIMAL(20,2)", "DOUBLE", "DECIMAL(37,19)"]


@pytest.mark.parametrize(
    ("name", "text", "columns", "rows"),
    [
        (
            "t.csv",
            "name;address\nAda;1 High St, Leeds, UK\n",
            "name address",
            [("Ada", "1 High St, Leeds, UK")],
        ),
        ("t.csv", "Preis;Menge\n1,50;1,25\n", "Preis Menge", [(Decimal("1.5"), Decimal("1.25"))]),
        ("t.tsv", "a, b\tc\nx, y\tz\n", None, [("x, y", "z")]),
        ("t.tsv", "name\nLovelace, Ada\nTuring, Alan\n", "name", [("Lovelace, Ada",), ("Turing, Alan",)]),
        ("t.csv", ",amount\n0,10\n1,20\n", "column1 amount", [(0, 10), (1, 20)]),
        ("t.csv", '"","name"\n"1","a"\n"2","b"\n', "column1 name", [(1, "a"), (2, "b")]),
        ("t.csv", "to,\na,\nb,note\nc,\n", "to column2", [("a", None), ("b", "note"), ("c", None)]),
        ("t.csv", "note\nhello\na;b\n", "note", [("hello",), ("a;b",)]),
        ("t.csv", "a,a,b,a_2\n1,2,3,4\n", "a a_3 b a_2", [(1, 2, 3, 4)]),
        ("t.csv", "sep=;\na,b;c\nx,y;z\n", None, [("x,y", "z")]),
        ("t.csv", "Sales, 2027\nid;name\n1;a\n", "id name", [(1, "a")]),
        ("t.csv", "ip;n\n192.168.100.200;1\n", "ip n", [("192.168.100.200", 1)]),
        ("t.csv", "a,b,c,d\n(1.50),2.5-,\N{MINUS SIGN}3,(4)\n", "a b c d", [(-1.5, -2.5, -3, "(4)")]),
        ("t.csv", "phone\n123 456 789\n\n", "phone", [("123 456 789",)]),
    ],
)
def test_no_line_is_taken_for_a_title_or_split_in_the_wrong_place(copy, name, text, columns, rows):
    copy.save(text, name=name)
    copy.run()
    assert copy.destination("FROM t") == rows
    assert columns is None or copy.destination.columns("t") == columns.split()


def test_the_log_says_how_the_file_was_read(copy):
    copy.save("Orders;\n;\nid;v\n1;a\n;\n")
    copy.run()
    assert 't.csv: fields are split at ";"; the header is line 3; lines skipped above it: 2' in copy.log
    assert "t.csv: empty rows skipped: 1" in copy.log


@pytest.mark.parametrize("rows_before", [0, 150_000])
@pytest.mark.parametrize(
    "rows", ['1,"Big Joe,a\n2,Al,b\n3,"Tiny",c\n', '1,"a"b,c\n', '1,5" disk,c\n2,3" disk,d\n', '1,a,"b\n']
)
def test_malformed_quoting_is_refused_with_its_line(copy, rows, rows_before):
    copy.save("id,name,v\n" + '0,"a",b\n' * rows_before + rows)
    assert f"line {rows_before + 2}: a quote" in copy.refusal()


def test_quoted_line_ends_survive_the_end_of_a_block(copy):
    copy.save("id,v\r\n" + '1,"a\r\n""b"",\r\nc"\r\n' * 150_000)
    copy.run()
    assert copy.destination("SELECT v, count(*) FROM t GROUP BY v") == [('a\r\n"b",\r\nc', 150_000)]


def test_a_file_without_a_header_loads_whole(copy):
    copy.save("1,a\n2,b\n")
    assert "headerRows: 0" in copy.refusal()
    copy.run(csv={"headerRows": 0}, rename={"column1": "id"})
    assert copy.destination("SELECT id, column2 FROM t") == [(1, "a"), (2, "b")]


def test_a_row_of_words_for_null_is_no_empty_row(copy):
    copy.save("a,b\nNA,NA\n,\n1,2\n")
    copy.run(csv={"nulls": "NA"})
    assert copy.destination("FROM t") == [(None, None), (1, 2)]


@pytest.mark.parametrize("text", ["name,\nAnn,none\nBob,1\n", "name,\n,kg\nbolt,2\n", "q\nhi\na;b\nx;1\n"])
def test_one_number_below_a_word_does_not_make_a_title_of_the_lines_above(copy, text):
    copy.save(text)
    assert "the header may be line 1" in copy.refusal()


@pytest.mark.parametrize(
    ("written", "value"), [("0.1234567890123456789", "0.1234567890123456789"), ("0.10000000000000001", 0.1)]
)
def test_digits_that_a_double_would_round_are_kept_beside_an_exponent(between, tmp_path, written, value):
    copy = between("csv", "duckdb")
    (next(tmp_path.glob("csv*")) / "t.csv").write_text(f"id,n\n1,{written}\n2,1e-5\n")
    copy.run()
    assert copy.destination("SELECT n FROM t WHERE id = 1") == [(value,)]
