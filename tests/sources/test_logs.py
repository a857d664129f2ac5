import gzip
import json
import os
import random
import signal
import subprocess
from datetime import datetime, timedelta
from threading import Thread

import pytest
from django.core.management import CommandError

from mutations.observations.ingest import imports
from mutations.observations.ingest.pseudonyms import pseudonym
from tests.sources.exports import as_brotli, as_csv, as_lines, as_table, as_workbook, as_zip, stored
from tests.support.events import stored_events, stored_journeys
from tests.support.installation import PROGRAM
from tests.support.programs import wait_for
from tests.support.site import darwin

HEADER = ["user_id", "event", "timestamp", "note"]
NOON = datetime.fromisoformat("2026-03-13 12:00")


def visits(people):
    """Everyone reaches the cart twice, 30 minutes apart. Every third then buys."""
    for person in range(people):
        steps = [("Übersicht", 0), ("help", 0), ("cart", 60), ("cart", 1_860), ("pay", 3_659)]
        for name, second in steps + [("purchase", 3_700)] * (person % 3 == 0):
            yield [str(100 + person), name, NOON + timedelta(seconds=second), 'a "b",\n c']


ROWS = list(visits(6))
CLEAN = as_csv([HEADER, *ROWS])


def with_times(spell):
    return as_csv([HEADER, *([user, name, spell(at), note] for user, name, at, note in ROWS)])


SAVED_AS = {
    "semicolons and a hint": "sep=;\n" + as_csv([HEADER, *ROWS], delimiter=";"),
    "UTF-16 with tabs": as_csv([HEADER, *ROWS], delimiter="\t").encode("utf-16"),
    "a BOM and capitals": as_csv([[name.upper() for name in HEADER], *ROWS]).encode("utf-8-sig"),
    "a Windows code page": CLEAN.encode("cp1252"),
    "a title and blank rows": as_csv([["Events, March"], [], HEADER, ["", "", "", ""], *ROWS, []]),
    "a data frame": as_csv(
        [["", *HEADER], *([i, f"{r[0]}.0", *r[1:]] for i, r in enumerate(ROWS))]
    ),
    "two files joined": as_csv([HEADER, *ROWS[:9], HEADER, *ROWS[9:]]),
    "other column order": as_csv(row[::-1] for row in [HEADER, *ROWS]),
    "shuffled": as_csv([HEADER, *random.Random(1).sample(ROWS, len(ROWS))]),
    "American dates": with_times(lambda at: f"{at:%m/%d/%Y %I:%M:%S %p}"),
    "epochs": with_times(
        lambda at: int((at - datetime.fromisoformat("1970-01-01")).total_seconds())
    ),
    "a workbook": as_workbook(About=[["Exported for review"]], Events=[["Title"], HEADER, *ROWS]),
    "JSON": json.dumps([dict(zip(HEADER, map(str, row), strict=True)) for row in ROWS], indent=1),
    "gzip in a zip": as_zip({"a/e.gz": gzip.compress(CLEAN.encode()), "__MACOSX/._e": b"\0\5"}),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_log_gives_the_same_evidence_however_it_was_saved(evidence_of, way):
    assert evidence_of(SAVED_AS[way]).canonical() == evidence_of(CLEAN).canonical()


def test_thirty_idle_minutes_split_sessions_wherever_a_batch_ends(evidence_of, monkeypatch):
    monkeypatch.setattr(imports, "BATCH", 4)
    evidence = evidence_of(CLEAN)
    assert (evidence.participants, evidence.sessions) == (6, 12)
    assert (evidence.tasks[0].attempts, evidence.tasks[0].successes) == (12, 2)


def test_a_later_file_carries_on_the_sessions_that_are_stored(evidence_of):
    cut = NOON + timedelta(minutes=45)
    early, late = ([row for row in ROWS if (row[2] < cut) == side] for side in (True, False))
    files = as_csv([HEADER, *early]), as_csv([HEADER, *late])
    assert evidence_of(*files).canonical() == evidence_of(CLEAN).canonical()
    assert evidence_of(*reversed(files)).sessions == 12


def test_a_row_is_identified_by_all_that_it_holds(bring):
    report = bring(as_csv([HEADER, ROWS[0], ROWS[0], [*ROWS[0][:3], "another product"]]))
    assert (report["accepted"], report["duplicates"]) == (2, 1)


def test_row_numbers_that_start_again_are_not_taken_for_duplicates(bring):
    for row in ROWS[:2]:
        assert bring(as_csv([["id", *HEADER], [1, *row]]))["accepted"] == 1


def test_rows_from_before_a_sign_in_join_their_session(bring):
    bring("session,user,event,time\n7,,home,2026-03-13 12:00\n7,ops,cart,2026-03-13 12:01\n")
    assert (len(stored_journeys()), len({e.participant for e in stored_events()})) == (1, 1)


def test_a_user_id_counts_even_if_it_first_appears_late_in_the_file(bring):
    anonymous = {"visitor": "v", "event": "home", "time": "2026-03-13 12:00"}
    bring(as_lines([*[anonymous] * 300, {**anonymous, "user_id": "ops"}]))
    assert pseudonym("shop", "ops") in {event.participant for event in stored_events()}


def test_names_and_addresses_become_events(bring):
    rows = [
        ["Added to Cart", "", ""],
        ["page_view", "", ""],
        ["", "www.shop.example/cart?x=1", ""],
        ["Page View", "Order History", ""],
        ["click", "/cart", "pay"],
    ]
    timed = (["ops", "2026-03-13", f"12:0{i}", *row] for i, row in enumerate(rows))
    bring(as_csv([["user", "date", "time", "event", "page", "target"], *timed]))
    assert stored() == [
        "custom /Added-to-Cart Added-to-Cart",
        "custom /page_view page_view",
        "page_view /cart",
        "page_view /Order-History",
        "element_clicked /cart pay",
    ]


@pytest.mark.parametrize(
    ("name", "code_page"),
    [
        ("Добавить в корзину", "cp1251"),
        ("カートに追加する", "cp932"),
        ("Płatność za zamówienie", "cp1250"),
        ("Přidat do košíku", "cp1250"),
        ("Ödeme başarılı", "cp1254"),  # noqa: RUF001
        ("Größe wählen", "cp1252"),
        ("Contraseña", "cp1252"),
        ("Paiement échoué", "cp1252"),
        ("Sipariş", "cp1254"),
        ("加入購物車並結帳", "cp950"),
    ],
)
def test_other_scripts_survive_their_code_pages(bring, name, code_page):
    bring(as_csv([HEADER, *([user, name, NOON, ""] for user in "abc")]).encode(code_page))
    assert stored()[0].endswith(" " + name.replace(" ", "-"))


@pytest.mark.parametrize("plain_rows", [100, 600, 11_000])
def test_a_code_page_is_told_from_a_few_words_anywhere_in_a_log(bring, plain_rows):
    plain = (["ops", "cart", NOON, f"{number:090}"] for number in range(plain_rows))
    log = as_csv([HEADER, *plain, ["ops", "Zamówienie złożone", NOON.replace(hour=11), ""]])
    assert bring(log.encode("cp1250"))["rejected"] == 0
    assert stored()[0].endswith(" Zamówienie-złożone")


def test_the_encoding_can_be_named_and_is_reported(bring, visits):
    log = as_csv([HEADER, ["ops", "付款", NOON, ""]]).encode("cp950")
    assert bring(log, "--encoding", "CP950")["encoding"] == "cp950"
    assert visits() == ["付款"]
    with pytest.raises(CommandError, match="Give an encoding such as"):
        bring(log, "--encoding", "rot13")


@pytest.mark.parametrize("save", [as_table, as_lines, json.dumps])
def test_a_byte_that_does_not_decode_costs_its_row_and_names_the_fix(bring, save):
    rows = [{"user": "ops", "event": name, "time": str(NOON)} for name in ("a", "BAD", "c")]
    report = bring(save(rows).encode().replace(b"BAD", b"caf\xe9"), "--encoding", "utf-8")
    assert (report["accepted"], report["rejected"]) == (2, 1)
    assert "--encoding" in report["rejections"][0]["reason"]


def test_rows_between_two_stray_quotes_do_not_vanish_into_a_cell(bring):
    rows = [f"{person},cart,{NOON}," for person in range(300)]
    report = bring("\n".join([",".join(HEADER), rows[0] + '"a', *rows[1:-1], rows[-1] + '5"']))
    assert report["accepted"] + report["rejected"] == 300
    assert report["accepted"] >= 298


def test_a_pipe_is_read_like_a_file(target, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    Thread(target=pipe.write_text, args=[SAVED_AS["American dates"]], daemon=True).start()
    assert darwin("events", "import", "shop", pipe, "--json")["accepted"] == len(ROWS)


def test_unknown_columns_are_listed_and_can_be_mapped(bring):
    log = as_lines([{"wer": {"Nr": 1}, "was": "Kauf", "wann": "13.03.2026 12:00"}])
    with pytest.raises(CommandError, match=r"--map time=COLUMN\. Its columns: wer\.Nr, was, wann"):
        bring(log)
    bring(log, "--map", "participant=wer.nr", "event=was", "--map", "time=WANN")
    assert stored() == ["custom /Kauf Kauf"]


def test_an_ambiguous_date_order_is_refused_until_a_row_or_the_option_settles_it(bring):
    log = "user,event,time\nops,cart,01/02/2026 10:00\n"
    with pytest.raises(CommandError, match=r"line 2 reads two ways\. Give --date-order"):
        bring(log)
    assert bring(log, "--date-order", "mdy")["accepted"] == 1
    assert bring(log + "ops,cart,01/13/2026 10:00\n")["duplicates"] == 1


def test_a_bad_row_costs_only_itself_and_is_reported_by_line(bring):
    bad = [
        '1,"cart,2026-03-13,',
        "1,cart,soon,",
        ",cart,2026-03-13,",
        "1,,2026-03-13,",
        "1,2,3,4,5",
    ]
    report = bring("\n".join(["Title", ",".join(HEADER), *bad, "1,cart,2026-03-13,"]))
    causes = ["quote", "time", "no participant", "no event name", "5 cells"]
    assert report["accepted"] == 1
    for line, (rejection, cause) in enumerate(zip(report["rejections"], causes, strict=True), 3):
        assert rejection["line"] == line
        assert cause in rejection["reason"]


BROKEN = {
    "empty": (b"", "Found no events"),
    "a header alone": (",".join(HEADER), "Found no events"),
    "binary": (bytes(range(256)), "not text"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-20], "damaged or cut off"),
    "cut Brotli": (as_brotli(CLEAN)[:-20], "damaged or cut off"),
    "Brotli bomb": (as_brotli((" " * 10**6 + "\n") * 40), "over 300 times its size"),
    "cut zip": (as_zip({"a.csv": CLEAN})[:-30], "damaged or cut off"),
    "cut JSON": ('[\n{"event": "a"},\n{"eve', "breaks off at line 3"),
    "zip with a gap": (as_zip({"a.csv": CLEAN}).replace(b"a.csv", b"", 1), "damaged or cut off"),
    "zip with a bad name": (as_zip({"é": CLEAN}).replace(b"\xc3\xa9", b"\xff\xff"), "damaged or"),
    "endless wrappers": ('{"data":' * 600 + "[]" + "}" * 600, "Found no"),
    "a wrapper twice": ('{\n"data": 1, "data": {"a": 1}}', "Found no"),
    "not a workbook": (as_zip({"xl/workbook.xml": "<"}), "workbook is damaged"),
    "cut Parquet": (b"PAR1" + bytes(40), "Parquet file is damaged"),
    "XML": ('<?xml version="1.0"?><log/>', "This is XML"),
    "endless quotes": (",".join(HEADER) + '\nx","y' * 20_000, "too many quotes"),
    "deep JSON": ("[" + '{"a":' * 100_000, "nests too deep"),
    "endless line": (gzip.compress(b"0" * 20_000_000, 1), "Line 1 runs past"),
    "bomb": (as_zip({"a": (b" " * 10**6 + b"\n") * 40}), "over 300 times its size"),
    "nested archives": (as_zip({"a": as_zip({"b": as_zip({"c": as_zip({"d": ""})})})}), "3 deep"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_file_is_refused_with_its_cause_and_nothing_is_stored(bring, case):
    content, cause = BROKEN[case]
    with pytest.raises(CommandError, match=cause):
        bring(content)
    assert not stored_events()


@pytest.mark.slow
@pytest.mark.stack
def test_an_import_that_is_killed_midway_is_completed_by_running_it_again(installation, tmp_path):
    rows = list(visits(300))
    (log := tmp_path / "log.csv").write_text(as_csv([HEADER, *rows]))
    installation.run("target", "add", "shop")
    # The real program, which waits to be killed inside the transaction of its third small file.
    stalling = f"""
import django, os, pathlib, signal
os.environ["DJANGO_SETTINGS_MODULE"] = "darwin_site.settings"
django.setup()
from django.core.management import call_command
from mutations.observations.ingest import imports
from mutations.observations.store import inbox
imports.BATCH = imports.EVENTS_IN_A_FILE = 101
batches, store = iter(range(99)), inbox.add_to_cohorts
def stall(*args, **kwargs):
    stored = store(*args, **kwargs)
    if next(batches) == 2:
        pathlib.Path({str(tmp_path / "midway")!r}).touch()
        signal.pause()
    return stored
inbox.add_to_cohorts = stall
call_command("events", "import", "shop", {str(log)!r})
"""
    with subprocess.Popen([PROGRAM[0], "-c", stalling], env=installation.env) as process:
        try:
            wait_for((tmp_path / "midway").exists, "the third batch")
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL
    kept = json.loads(installation.run("evidence", "build", "shop", "--json").stdout)["events"]
    assert 202 <= kept < 303  # A file ends where a session does.
    report = json.loads(installation.run("events", "import", "shop", log, "--json").stdout)
    assert (report["duplicates"], report["accepted"]) == (kept, len(rows) - kept)
    pack = json.loads(installation.run("evidence", "build", "shop", "--json").stdout)
    assert (pack["events"], pack["sessions"], pack["participants"]) == (len(rows), 600, 300)
