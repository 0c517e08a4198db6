import csv
import io
import json
import tracemalloc
import zipfile
from datetime import datetime

import openpyxl
import pytest

from casework.service.runs import exports, sheets
from casework.testing import handoff
from support.filed import DAY, FACTS, FILE, INTAKE, NURSE, OUTPUT, Requests
from support.stored import sql

FINDINGS = {"missing": ["bill", "form"], "billed": -12.5, "payer": {"name": "Zoë", "known": True}}


@pytest.fixture
def batch(desk, project):
    project.settings({"default": {"price": {"input": 100, "output": 100}}})
    project.agent("clerk", output={"type": "object"}, limits={"turns": 1})
    desk.steps({"id": "work", "agent": "clerk", "task": "Packet ${case.id}."}, outcome="'incomplete'")
    desk.packets("007")
    desk.model.on("Packet 007.", handoff("Two are missing.", FINDINGS))
    desk.model.on("Packet 37.", "No handoff.")
    return desk.run()


def read_csv(data):
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))


def read_xlsx(data):
    header, *rows = openpyxl.load_workbook(io.BytesIO(data)).active.rows
    return [{title.value: cell for title, cell in zip(header, row, strict=True)} for row in rows]


def written(suffix, *outputs):
    file = io.BytesIO()
    exports.write((case(number, output) for number, output in enumerate(outputs)), suffix, file)
    return file.getvalue()


def case(number, output):
    step = {"status": "completed", "summary": "", "output": output}
    return {"id": f"{number:05}", "status": "completed", "outcome": None, "steps": {"s": step}, "error": None}


def test_each_format_has_a_row_for_each_case_with_findings_cost_and_error(
    either_database, batch, project, tmp_path, monkeypatch
):
    monkeypatch.setattr(exports, "PAGE", 1)
    monkeypatch.chdir(tmp_path)
    for name in ("out.csv", "out.XLSX", "out.jsonl"):
        assert project("runs", "export", "last", "--to", name)["cases"] == 2
    good, bad = batch["cases"]

    lines = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [{name: line[name] for name in good} for line in lines] == [good, bad]
    sheet = read_xlsx((tmp_path / "out.XLSX").read_bytes())
    assert [(name, cell.value) for name, cell in sheet[0].items()] == list(
        {
            "id": "007",
            "status": "completed",
            "outcome": "incomplete",
            "work (summary)": "Two are missing.",
            "work.missing": "bill; form",
            "work.billed": -12.5,
            "work.payer.name": "Zoë",
            "work.payer.known": True,
            "usd": good["usd"],
            "tokens": good["tokens"],
            "error": None,
            "received": lines[0]["received"],
            "due": None,
            "decided": lines[0]["decided"],
            "title": None,
            "reviewer": None,
            "decision": None,
        }.items()
    )
    first, second = read_csv((tmp_path / "out.csv").read_bytes())
    assert list(first) == list(sheet[0])
    assert first["id"] == "007"
    assert first["work.billed"] == "-12.5"
    assert second["status"] == "failed"
    assert second["error"] == bad["error"]
    assert second["work.missing"] == ""
    assert good["usd"] > 0 and "limit of 1 turns" in bad["error"]


@pytest.fixture
def export(project, tmp_path):
    def rows(*command):
        assert project(*command, "--to", tmp_path / "out.csv").code == 0
        return read_csv((tmp_path / "out.csv").read_bytes())

    return rows


def test_a_row_has_what_a_team_needs_to_join_it_to_its_own_sheet(desk, project, export, clock):
    Requests(desk).facts["007"] = FACTS
    project.agent("intake", output=OUTPUT, cite=["name"])
    desk.steps(INTAKE, FILE, NURSE | {"decisions": ["approve", "deny"]}, fields={"billed": {"type": "number"}})
    project.write("scan.txt", "A scan.")
    project.write(
        "sheet.csv", 'ID;Billed;Member No.;Status;due;=Note;files\n007;"1.234,50";0042;new;soon;=1+1;scan.txt\n'
    )
    assert (started := project("run", "batch", "--input", "sheet.csv")).code == 3, started
    [waiting] = export("runs", "export", "last")
    assert (waiting["decided"], waiting["reviewer"]) == ("", "")
    assert "intake.name (support)" not in waiting

    clock.advance(DAY)
    project("--as", "ana", "inbox", "complete", project("inbox", "list").json[0]["id"], "--decision", "deny")
    [row] = export("runs", "export", "last")

    received, due, decided = (datetime.fromisoformat(row[name]) for name in ("received", "due", "decided"))
    assert ((due - received).days, (decided - received).days) == (7, 1)
    assert list(row.items())[list(row).index("title") :] == [
        ("title", "Ann Lee"),
        ("reviewer", "ana"),
        ("decision", "deny"),
        ("member (key)", "M-1"),
        ("intake.name (support)", "corrected"),
        ("Billed", "1.234,50"),
        ("Member No.", "0042"),
        ("Status (manifest)", "new"),
        ("due (manifest)", "soon"),
        ("'=Note", "'=1+1"),
        ("files", "scan.txt"),
    ]


def test_a_workbooks_codes_keep_the_zeros_and_dashes_that_it_shows(desk, project, export):
    book = openpyxl.Workbook()
    book.active.append(["id", "zip", "plan", "long", "files"])
    book.active.append([7, 5010001, 1234, 123456, "scan.txt"])
    for cell, shown in zip(book.active[2], ["000", r"00000\-0000", '000"-"00-0', "00-00"], strict=False):
        cell.number_format = shown
    book.save(project.folder / "sheet.xlsx")
    project.write("scan.txt", "A scan.")
    desk.steps({"id": "name", "set": {"title": "A"}})
    project("run", "batch", "--input", "sheet.xlsx")

    [row] = export("runs", "export", "last")

    assert [row[name] for name in ("id", "zip", "plan", "long")] == ["007", "00501-0001", "001-23-4", "1234-56"]


def test_a_lists_support_is_one_cell_that_names_each_row():
    row = case(0, {"payer": {"name": "Acme"}, "lines": [{"amount": 1}, {"amount": 2}]})
    row["steps"]["s"]["support"] = {"payer.name": "found", "lines.0.amount": "found", "lines.1.amount": "corrected"}
    exports.write([row], ".csv", file := io.BytesIO())

    [cells] = read_csv(file.getvalue())
    assert cells["s.payer.name (support)"] == "found"
    assert cells["s.lines (support)"] == "0.amount: found; 1.amount: corrected"


def test_the_cases_of_all_runs_are_exported_as_they_are_listed(either_database, desk, project, export, monkeypatch):
    monkeypatch.setattr(exports, "PAGE", 1)
    requests = Requests(desk)
    first = requests.send(a={})["id"]
    requests.send("--dry-run", tried={})
    assert [row["dry_run"] for row in export("runs", "export", "last")] == ["TRUE"]
    second = requests.send(b={"member": "M-2"})["id"]

    rows = export("cases", "export", "--workflow", "batch")

    assert [(row["id"], row.pop("run"), row.pop("workflow")) for row in rows] == [
        ("b", second, "batch"),
        ("a", first, "batch"),
    ]
    assert rows[1:] == export("runs", "export", first)
    assert [row["id"] for row in export("cases", "export", "--search", "m-2", "--since", "1d")] == ["b"]
    assert export("cases", "export", "--until", "1d") == []
    assert "Did you mean 'batch'" in project("cases", "export", "--workflow", "bacth", "--to", "out.csv")["error"]


def test_a_workflow_that_calls_another_has_its_cases_listed_and_exported(either_database, desk, project, export):
    requests = Requests(desk)
    requests.send(direct={})
    requests.facts["37"] = FACTS
    project.workflow("outer", {"id": "call", "workflow": "batch"})
    project("run", "outer", "--input", "packets")

    assert project("report", "outer")["cases"] == 1
    assert requests.ids("--workflow", "outer") == ["37"]
    assert requests.ids("--workflow", "batch") == ["37", "direct"]
    assert [row["id"] for row in export("cases", "export", "--workflow", "outer")] == ["37"]


def test_a_workflow_without_for_each_has_a_row_for_each_run(either_database, desk, project, export):
    Requests(desk).facts["it"] = FACTS
    project.settings({"default": {"price": {"input": 100, "output": 100}}})
    project.workflow("single", INTAKE | {"task": "Read it."}, NURSE)
    run = project("run", "single")["id"]
    project("run", "single", "--dry-run")
    project("--as", "ana", "inbox", "complete", project("inbox", "list").json[0]["id"], "--set", 'name="Bo"')

    [row] = export("cases", "export", "--workflow", "single")

    assert [row[name] for name in ("id", "status", "intake.name", "reviewer")] == [run, "completed", "Bo", "ana"]
    assert float(row["usd"]) == project("report", "single")["usd"] > 0
    assert row["decided"] >= row["received"]
    assert [each | {"run": run, "workflow": "single"} for each in export("runs", "export", run)] == [row]
    assert export("cases", "export", "--workflow", "single", "--status", "paused") == []
    assert export("cases", "export") == []


def test_the_rows_of_one_id_say_which_step_each_is_of(desk, project, export):
    requests = Requests(desk)
    requests.send(alone={})
    desk.steps(INTAKE, after=[{"id": "filing", "for_each": "input", "steps": [{"id": "name", "set": {"title": "A"}}]}])
    requests.send(a={})

    rows = export("cases", "export")

    assert sorted((row["id"], row["for_each"]) for row in rows) == [("a", "filing"), ("a", "packets"), ("alone", "")]


def test_a_row_whose_result_no_longer_stands_says_so(desk, project, export):
    requests = Requests(desk)
    late = "steps.packets.output.filter(c, c.steps.intake.output.late).map(c, c.id)"
    desk.steps(INTAKE, after=[{"id": "chase", "for_each": late, "steps": [{"id": "name", "set": {"title": "A"}}]}])
    run = requests.send(a={"late": True}, b={"late": True})["id"]
    requests.facts["a"] = FACTS
    project.write("more.txt", "It came in time.")
    project("cases", "add", run, "a", "more.txt")

    rows = export("runs", "export", run)

    assert [(row["id"], row["for_each"]) for row in rows if row["out_of_date"]] == [("a", "chase")]


def test_a_manifests_column_is_one_however_each_run_spelt_it():
    rows = [case(0, {}) | {"manifest": {"Member ID": "0042"}}, case(1, {}) | {"manifest": {"MEMBER_ID": "0043"}}]
    exports.write(rows, ".csv", file := io.BytesIO())

    assert [list(row.items())[-2:] for row in read_csv(file.getvalue())] == [
        [("decision", ""), ("Member ID", "0042")],
        [("decision", ""), ("Member ID", "0043")],
    ]


def test_a_case_that_waits_its_turn_is_exported_as_queued(batch, project, export):
    sql(project, "UPDATE casework_streams SET status = 'queued' WHERE status = 'failed'")

    assert [row["status"] for row in export("runs", "export", "last")] == ["completed", "queued"]


def test_a_failed_export_leaves_the_folder_as_it_was(batch, project, tmp_path, monkeypatch):
    def fill_the_disk(header, rows, file):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(sheets, "write_csv", fill_the_disk)
    (folder := tmp_path / "out").mkdir()
    (folder / "cases.csv").write_text("yesterday's")

    def export(name, run="last"):
        result = project("runs", "export", run, "--to", folder / name)
        return result.code, result["error"]

    assert export("cases.csv") == (
        1,
        f"{folder / 'cases.csv'} could not be written: No space left on device. Nothing was changed.",
    )
    assert export("cases.pdf") == (2, "cases.pdf: the file's name must end in .csv, .xlsx or .jsonl.")
    assert "No such file" in export("absent/cases.xlsx")[1]
    assert "There is no run" in export("cases.xlsx", run="nope")[1]
    assert {file.name: file.read_text() for file in folder.iterdir()} == {"cases.csv": "yesterday's"}


def test_a_withheld_draft_is_in_no_export(desk, project, tmp_path):
    project.write("checks/never.yaml", {"type": "rule", "rule": "false", "message": "Not verified."})
    project.agent("clerk", output={"type": "object"}, checks={"draft": ["never"]})
    project("lock")
    desk.model.on("clerk", handoff("WITHHELD", {"finding": "WITHHELD"}))
    desk.run()
    for name in ("out.csv", "out.jsonl"):
        project("runs", "export", "last", "--to", tmp_path / name)
        text = (tmp_path / name).read_text()
        assert "Not verified." in text and "WITHHELD" not in text


@pytest.mark.parametrize("text", ["=1+1", "+1+1", "-1+1", "@SUM(A1)", " =1", "\t=1", "＝1+1"])
def test_text_that_starts_like_a_formula_stays_text(text):
    assert read_csv(written(".csv", {"note": text}))[0]["s.note"] == "'" + text
    cell = read_xlsx(written(".xlsx", {"note": text}))[0]["s.note"]
    assert cell.value == text
    assert cell.data_type == "s"
    assert cell.quotePrefix is True


def test_xlsx_holds_what_excel_would_refuse_or_change():
    output = {"control": "a\x00\x1bb\uffff", "long": "😀" * 20_000, "error": "#N/A", "big": 2**60, "escape": "_x0041_"}
    data = written(".xlsx", output)
    [row] = read_xlsx(data)
    assert row["s.control"].value == "a\ufffd\ufffdb\ufffd"
    assert row["s.long"].value.endswith(sheets.CUT) and len(row["s.long"].value.encode("utf-16-le")) <= 2 * 32_767
    assert [(row[name].value, row[name].data_type) for name in ("s.error", "s.big")] == [
        ("#N/A", "s"),
        (str(2**60), "s"),
    ]
    assert b"_x005F_x0041_" in zipfile.ZipFile(io.BytesIO(data)).read("xl/worksheets/sheet1.xml")


def test_an_output_that_is_keyed_by_data_goes_into_one_column():
    rows = read_csv(written(".csv", *({f"claim {number}": number} for number in range(150))))
    assert [json.loads(row["s (output)"]) for row in rows] == [{f"claim {number}": number} for number in range(150)]
    assert len(rows[0]) < 18


@pytest.mark.parametrize("suffix", exports.FORMATS)
def test_memory_does_not_grow_with_the_number_of_cases(suffix, tmp_path):
    def peak(count):
        tracemalloc.start()
        try:
            with (tmp_path / "out").open("wb") as file:
                exports.write((case(n, {"text": f"{n}" * 2000}) for n in range(count)), suffix, file)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(100) + 500_000 > peak(600)  # the cases that are added hold 3 MB
