"""A labels file as people save it, and what is refused before any model is called."""

import datetime
import io
import json

import openpyxl
import pytest

from support.scored import READ, REVIEW, counts

OUTPUT = {"total": 1234.5, "count": 1234, "date": "2018-03-23", "signed": True, "lines": [{"amount": 2}, {"amount": 3}]}
COLUMNS = ["read.total", "read.count", "read.date", "read.signed", "read.lines.*.amount"]


def workbook(*rows):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(data)
    return data.getvalue()


SAVED = {
    "labels.csv": (
        "Checked in May\r\n\r\nID; Read.Total ;READ.COUNT;read.date;read.signed;read.lines.*.amount\r\n"
        '007;1.234,50 €;1.234;23.03.2018;X;"3;2"\r\n;;;;;\r\n'
    ).encode("utf-16"),
    "labels.xlsx": workbook(["id", *COLUMNS], [7, 1234.5, 1234, datetime.date(2018, 3, 23), True, "3\n2"]),
    "labels.jsonl": json.dumps(
        {"id": "007", **dict(zip(COLUMNS, [1234.5, 1234, "2018-03-23", True, [3, 2]], strict=True))}
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_each_format_gives_the_same_scores(scored, project, name):
    scored.gives(**{"007": OUTPUT})
    project.write(name, SAVED[name])

    assert counts(scored.evaluate(labels=name)) == dict.fromkeys(COLUMNS, (1, 1))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("id,read.totl\nann,1", "no column 'read.totl'. Did you mean 'read.total'?"),
        ("id,total\nann,1", "no column 'total'. Did you mean 'read.total'?"),
        ("id,raed.total\nann,1", "no column 'raed.total'. Did you mean 'read.total'?"),
        ("id,read.total,remarks\nann,1,ok", "no column 'remarks'."),
        ("id,outcome\nann,ok", "'outcome' needs an `outcome`"),
        ("id,nurse.decision\nann,accept", "'nurse.decision' cannot be scored"),
        (
            "id,read.total\nanne,1\nzed,1",
            "row 2: the input has no case 'anne'. Did you mean 'ann'? Nor has it 1 more: zed",
        ),
        ("id,read.total\nann,1\nann,2", "rows 2 and 3 both have the id 'ann'"),
        ("id,read.total\nzed/note.txt,1", "no case 'zed/note.txt'"),
        ("id,read.total,Read.Total\nann,1,2", "columns 2 and 3 are both 'read.total'"),
        ("id,read.total\n7,1", "the id '7' could be '007' or '07'"),
        ("id,read.total\n8,1\n08,1", "'08' and '8' are both the case '08'"),
        ("id,read.total\nann,n/a", "row 2, column 'read.total': 'n/a' is not a number"),
        ("id,read.payee\nann,#N/A", "'#N/A' is a spreadsheet's error"),
        ("id,read.total\nann,1.234", "'1.234' can be read in two ways"),
        ("id,read.date\nann,5/3/2018", "'5/3/2018' can be read in two ways"),
        ("id,read.signed\nann,maybe", "'maybe' is not true or false"),
        ('id,read.lines\nann,"[{oops"', "is not a list"),
        ("id,read.lines.*.amount\nann,1;two", "is not a number"),
        ("id,read.total\nann,", "has no labels"),
        ("id,read.total\n", "has no labels"),
        ("case,read.total\nann,1", "has no 'id' column"),
    ],
)
def test_a_fault_is_named_before_anything_runs(scored, project, text, said):
    scored.gives(**dict.fromkeys(["ann", "07", "007", "08"], 1))
    scored.desk.steps(READ, REVIEW)
    project.write("labels.csv", text)

    refused = scored.evaluate()

    assert (refused.code, scored.model.requests) == (2, [])
    assert said in refused.err


def test_a_case_that_is_named_for_its_file_is_found_with_or_without_the_suffix(scored, project):
    scored.outputs |= {"a": {"total": 1}, "b.2": {"total": 2}, "a.txt": {"total": 3}, "b.2.txt": {"total": 4}}
    for name in "a.txt", "b.2.txt":
        project.write(f"scans/{name}", "A bill.")
    scored.totals(**{"a.TXT": 1, "C:\\scans\\b.2.txt": 2})
    assert counts(scored.evaluate(source="scans")) == {"read.total": (2, 2)}

    scored.totals(**{"a": 1, "a.txt": 1})
    assert "'a.txt' and 'a' are both the case 'a'" in scored.evaluate(source="scans").err
    scored.totals(**{"a.pdf": 1})
    assert "no case 'a.pdf'" in scored.evaluate(source="scans").err

    project.write("scans/list.csv", "id\na.txt\nb.2.txt\n")
    scored.totals(**{"a": 3, "b.2": 4})
    assert counts(scored.evaluate(source="scans")) == {"read.total": (2, 2)}


def test_what_is_missing_is_named(scored, project):
    scored.gives(a=1)
    scored.totals(a=1)
    project.workflow("single", {"id": "read", "agent": "reader"})
    run = project("run", "batch", "--input", "input", "--dry-run")["id"]

    assert "none.csv: No such file" in scored.evaluate(labels="none.csv").err
    assert "is a folder" in scored.evaluate(labels="input").err
    assert f"There is no evaluation '{run}'" in scored.evaluate("--against", run).err
    assert "Give both an input and its labels" in project("eval", "batch", "--input", "input").err
    assert "has no `for_each: input`" in project("eval", "single").err
    assert "No case of 'batch' has had an output reviewed yet" in project("eval", "batch").err
    assert len(scored.model.requests) == 1
