import bz2
import csv
import gzip

import pytest

from cocluster_spark.errors import InputError
from cocluster_spark.sources import read_content, read_labels, read_relation, read_table
from cocluster_spark.sources.layout import HEAD_LINES, find_layout
from cocluster_spark.sources.plain import line_pattern

CLEAN = "session,page,weight\n007,NA,1234.5\nnull,#top,2\n007,NA,0\n"
TRIPLES = [("007", "NA", 0.0), ("007", "NA", 1234.5), ("null", "#top", 2.0)]
PAST_THE_HEAD = "".join(f"s{n},/p{n}\n" for n in range(HEAD_LINES))


@pytest.fixture
def saved(tmp_path):
    def save(content, name="t.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def rows(frame):
    return sorted(map(tuple, frame.collect()), key=str)


@pytest.mark.parametrize(
    "text",
    [
        '\ufeffsep=;\r\nClicks, March;;\r\n;;\r\nSession;Page;Weight;\r\n007;NA;1.234,5;\r\n \r\n" null";#top\xa0;2;'
        "\r\n\ufeffsession;page;weight\r\n007;NA;0\r\nTotal;;1.236,5;\r\n;;;\r\n",
        "\ufeff007\t NA \t1,234.5\rnull\t#top\t2e0\r007\tNA\t0",
        ",session,page,weight,note\n0,007,NA,1 234.5,x\n1,null,#top,2\n2,007,NA,0,\n",
    ],
    ids=["spreadsheet", "no header", "row numbers"],
)
def test_files_as_people_save_them(spark, saved, text):
    frame = read_relation(spark, saved(text, "my [1].csv"))
    assert frame.dtypes == [("source", "string"), ("target", "string"), ("weight", "double")]
    assert rows(frame.where("weight >= 0 AND weight < 1e9")) == TRIPLES


def test_compressed_parts_in_a_folder_or_a_glob(spark, saved):
    saved(gzip.compress(CLEAN.encode()), "parts/a.csv.gz")
    folder = saved(bz2.compress(CLEAN.encode()), "parts/b.csv.bz2").parent
    assert rows(read_relation(spark, folder.as_uri())) == sorted(TRIPLES * 2)
    assert rows(read_relation(spark, f"{folder}/*.bz2")) == TRIPLES
    saved("session,page,weight\ns,p,many\n", "parts/c.csv")
    with pytest.raises(InputError, match=r"parts \(c.csv\).*'many'"):
        read_relation(spark, folder)


def test_plain_and_careful_reading_agree(spark, saved):
    text = 'user,page,hits\n"007",Café au lait,1.5\n\n#1,"/a",2e1\nuser,page,hits\n'
    assert line_pattern(find_layout("t", text.splitlines()), text.splitlines())
    for content in (text, text + ",,\n"):
        frame = read_relation(spark, saved(content)).where("weight > 0")
        assert rows(frame) == [("#1", "/a", 20.0), ("007", "Café au lait", 1.5)]


def test_typed_sources(spark, tmp_path):
    frame = spark.sql("SELECT 7 AS `a.b`, '/a' AS page, 2 AS hits")
    frame.selectExpr("`a.b`", "page", "5 AS __index_level_0__", "hits").write.parquet(str(tmp_path / "plain"))
    delta = str(tmp_path / "delta")
    spark.sql("SELECT 8 AS `a.b`, '/old' AS page, 1 AS hits").write.format("delta").save(delta)
    frame.write.format("delta").mode("overwrite").save(delta)
    frame.createOrReplaceTempView("source_clicks")
    for source in (frame, tmp_path / "plain", delta, "source_clicks"):
        assert rows(read_relation(spark, source)) == [("7", "/a", 2.0)]
    assert read_table(spark, frame) is frame


def test_words_that_look_like_totals_or_names_stay(spark, saved):
    text = "source,target\n" + PAST_THE_HEAD + "sum,/p1\nTotal,/p2\npage,/p3\n"
    assert read_relation(spark, saved(text)).where("weight = 1").count() == HEAD_LINES + 3


def test_content_keeps_quotes_line_breaks_and_empty_texts(spark, saved):
    text = '\ufeff/a,"One, ""two""\nthree"\r\n/b,\r\n/c,C:\\ \ufffd\n/d,last\r\n'
    expected = [("/a", 'One, "two"\nthree'), ("/b", ""), ("/c", "C:\\ \ufffd"), ("/d", "last")]
    assert rows(read_content(spark, saved(text))) == expected


def test_content_as_spark_writes_it(spark, saved):
    assert rows(read_content(spark, saved('id,text\n1,"a \\"b\\", c"\n'))) == [("1", 'a "b", c')]


def test_labels_leave_out_the_unlabelled(spark, saved):
    text = "page,label,note\n/a,01,x\n/b,,y\n/c,NA\n"
    assert rows(read_labels(spark, saved(text))) == [("/a", "01"), ("/c", "NA")]


def test_a_table_keeps_its_names_and_a_late_line_break(spark, saved):
    frame = read_table(spark, saved("Export\nVisitor ID, page.url\n" + PAST_THE_HEAD + 'z,"a\nb"\n'))
    assert frame.columns == ["Visitor ID", "page.url"]
    assert rows(frame)[HEAD_LINES:] == [("z", "a\nb")]


def test_a_message_about_events_quotes_no_visitor(spark, saved):
    text = "time,visitor,url\n2024-03-01,192.0.2.1,/a\n2024-03-02,192.0.2.2\n"
    with pytest.raises(InputError, match=r"3 columns.*2024-03-02") as error:
        read_table(spark, saved(text))
    assert "192.0.2" not in str(error.value)


@pytest.mark.parametrize(
    ("read", "content", "cause"),
    [
        (read_relation, CLEAN + "s,p,-1\n", "negative.*'-1'"),
        (read_relation, CLEAN + "s,p,1d\n", "not a number.*'1d'"),
        (read_relation, CLEAN + "s,p,1e999\n", "finite"),
        (read_relation, CLEAN + 's,p,"1,5"\n', "mix decimal.*'1,5'"),
        (read_relation, "user;page;hits\nu;p;1.200\n", "decimals or thousands.*'1.200'"),
        (read_relation, CLEAN + "s,p,1,5\n", "3 columns.*'1', '5'"),
        (read_relation, CLEAN + ",p,1\n", "id is missing"),
        (read_relation, "page\n/a\n", "only one column"),
        (read_relation, "hits,page,user\n1,2,3\n", "by position"),
        (read_relation, "user,page\n" + PAST_THE_HEAD + "page,user\n/a,s1\n", "different header"),
        (read_relation, ("user,page\n" + PAST_THE_HEAD + "s,café\n").encode("latin-1"), "UTF-8"),
        (read_content, ("id,text\n" + PAST_THE_HEAD + "s,café\n").encode("latin-1"), "UTF-8"),
        (read_content, 'id,text\n1,"open\n2,lost\n', "never closed"),
        (read_content, 'id,text\n1,"open\n2,"again\n3,c\n', "never closed"),
        (read_labels, "category,label,page\na,b,c\n", "by position"),
        (read_table, b"PK\x03\x04\x14\x00", "spreadsheet"),
    ],
    ids=lambda value: value[-16:] if isinstance(value, str) else "",
)
def test_bad_files_get_a_message(spark, saved, read, content, cause):
    with pytest.raises(InputError, match=f"t.csv.*{cause}"):
        read(spark, saved(content))


def test_missing_and_damaged_files(spark, saved, tmp_path):
    cut = gzip.compress(("user,page\n" + PAST_THE_HEAD * 50).encode())[:-20]
    for source, cause in [
        (tmp_path / "absent.csv", "does not exist"),
        ("no_such.table", "does not exist"),
        (saved(cut, "cut.csv.gz"), "damaged"),
        (saved("PAR1 and no more", "cut.parquet"), "damaged"),
        (saved(CLEAN, "_hidden.csv"), "Rename"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_relation(spark, source)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("1 a, 2 b, double('NaN') c", "weight.*NaN"),
        ("1 a, string(NULL) b", "id is missing"),
        ("1 a, array(2) b", "array<int>"),
        ("1 a, 2 b, current_date() c", "holds date"),
        ("1 a, 2 b WHERE false", "no rows"),
        ("1 page_id, 2 session_id", "session and then page"),
    ],
)
def test_bad_frames_get_a_message(spark, query, cause):
    with pytest.raises(InputError, match=cause):
        read_relation(spark, spark.sql(f"SELECT {query}"), ("session", "page"))


def test_real_text_equals_the_csv_module(spark, data):
    path = data / "wikispeedia" / "page_text.csv.gz"
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        expected = {key: text.strip() for key, text in list(csv.reader(file))[1:]}
    assert dict(read_content(spark, path).collect()) == expected
