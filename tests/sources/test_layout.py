import csv
import gzip
import io
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cocluster_spark.errors import InputError
from cocluster_spark.sources.layout import HEAD_LINE_BYTES, HEAD_LINES, decode_head, find_layout


def layout_of(text, *expected):
    return find_layout("t.csv", text.splitlines(), expected)


@pytest.mark.parametrize(
    ("text", "separator", "header"),
    [
        ("session,page\ns1,/a", ",", "session page"),
        ("\ufeffsessionId;Page URL\nann;home", ";", "sessionId Page URL"),
        ("kunde;ware;menge\nann;tee;1,5\nbo;tee;2,5", ";", "kunde ware menge"),
        ("Sales, March\nNorth, all shops\nuser;item;n\nu1;i1;1,5\nu2;i2;2,5", ";", "user item n"),
        ("sep=|\nuser|item\nu,1|i,1", "|", "user item"),
        ("Report,,\n,,\nDetails,,Values\nuser,item,count\nu1,i1,3", ",", "user item count"),
        ("Exported:,2024-03-01\nvon,nach\n1,2\n3,4", ",", "von nach"),
        ("Site,shop.example.com\nuser,item\nu1,i1\nu2,i2", ",", "user item"),
        ("# Nodes: 3\n# FromNodeId\tToNodeId\n0\t1\n1\t2", "\t", "# FromNodeId ToNodeId"),
        ("node1,node2\n0,1\n1,2", ",", "node1 node2"),
        ("page\ttext\n/a\tone, two\n/b\tthree, four", "\t", "page text"),
        ("0,1\n0,2", ",", ""),
        ("user1,page1\nuser2,page2", ",", ""),
        ("ann,tea,1\nbo,coffee,2", ",", ""),
        ("ann;tea;1,5\nbo;coffee;2,5", ";", ""),
        ("ann,tea\nann,coffee", ",", ""),
        ("guest,/home\nu1,/a\nu2,/b", ",", ""),
        ("guest,home,1\nu1,/a,2", ",", ""),
        ("home,Welcome to the shop for outdoor gear\nabout,Who we are", ",", ""),
        ("s1,,3\ns2,/a,4\ns3,/b,5", ",", ""),
    ],
)
def test_separator_and_header(text, separator, header):
    layout = layout_of(text)
    assert (layout.separator, " ".join(layout.header)) == (separator, header)
    assert header or not layout.skipped


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        (",,\n \n", "no rows"),
        ("session,page\n,\n", "no rows"),
        ("ann,tea\nbo,coffee", "cannot tell whether the first row .ann, tea."),
        ("guest,tea\n1,coffee\n2,milk", "cannot tell"),
        ("a|1,x1\nb|2,x2", "both ',' and '|'"),
        ('{"session": 1, "page": 2}', "JSON"),
    ],
)
def test_refusals_name_the_file_and_the_cause(text, cause):
    with pytest.raises(InputError, match=f"t.csv.*{cause}"):
        layout_of(text)


def test_expected_names_settle_a_header():
    assert layout_of("buyer,drink\nann,tea\nbo,coffee", "buyer", "drink").header == ("buyer", "drink")


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        (b"PK\x03\x04..", "spreadsheet"),
        ("é,a".encode("latin-1"), "UTF-8"),
        ("a,b".encode("utf-16-le"), "UTF-8"),
    ],
)
def test_other_bytes_are_refused(head, cause):
    with pytest.raises(InputError, match=cause):
        decode_head("t.csv", [head])


def test_a_long_line_may_be_cut_inside_a_character():
    cut = ("a" + "é" * HEAD_LINE_BYTES).encode()[:HEAD_LINE_BYTES]
    assert decode_head("t.csv", [cut])[0].endswith("é")


ids = st.from_regex(r"[a-z/]{0,3}[0-9]{1,4}|/[a-z]{1,5}(, [a-z])?", fullmatch=True)


@given(
    st.lists(st.tuples(ids, ids, st.integers(0, 999)), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from([[], [["user", "url", "hits"]], [["Clicks in March"], [], ["von", "nach", "anzahl"]]]),
)
def test_only_what_was_put_above_the_data_is_skipped(rows, separator, above):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC).writerows([*above, *rows])
    layout = layout_of(text.getvalue())
    assert (layout.separator, len(layout.names)) == (separator, 3)
    assert [list(row) for row in (*layout.skipped, layout.header) if row] == [row for row in above if row]


@given(st.text(' \t\n,;|"\\#:=a1./sep', max_size=60))
def test_any_text_gives_a_layout_or_a_message(text):
    try:
        layout = layout_of(text)
    except InputError as error:
        assert str(error).startswith("t.csv")
    else:
        assert 1 <= len(layout.names) <= layout.width


def test_real_files_with_and_without_their_header(data):
    paths = sorted(data.glob("*/*.csv*"))
    assert paths
    for path in paths:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
            lines = [line.rstrip("\n") for line in islice(file, HEAD_LINES + 1)]
        assert find_layout(path.name, lines[:-1]).header == tuple(lines[0].split(","))
        headless = find_layout(path.name, lines[1:])
        assert (headless.separator, headless.header, headless.skipped) == (",", (), ())
