import csv
import json

import pytest
from django.core.management import CommandError

from learning.models import Exchange, Task
from learning.replay import read_labelled, replay
from tests.support.lanes import feed, messages, no_embedding
from tests.support.refusals import refused
from tests.support.site import darwin


def test_a_task_is_added_followed_and_exported(db):
    assert "no workloads" in darwin("learning", "status")
    added = darwin("learning", "add", "triage", "--labels", "billing, delivery,account", "--json")
    assert (added["name"], added["phase"], added["requests"]) == ("triage", "remote_only", 0)
    feed(Task.objects.get(), [("my parcel", "delivery"), ("a refund", "billing")])
    assert "2 of the 50 examples" in darwin("learning", "status", "triage")
    assert darwin("learning", "status", "--json")["tasks"][0]["examples"] == 2
    first, _ = map(json.loads, darwin("learning", "export", "triage").splitlines())
    assert first["messages"] == [
        {"role": "user", "content": "my parcel"},
        {"role": "assistant", "content": "delivery"},
    ]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("add a --labels ,", "invalid_task"),
        ("add a --labels a,b --daily-budget NaN", "invalid_task"),
        ("add a --labels a,b --teacher nobody", "unknown_profile"),
        ("add a --schema absent.json", "unreadable_file"),
        ("export absent", "unknown_task"),
        ("replay rows.csv", "no_columns"),
    ],
)
def test_mistakes_are_named(db, arguments, code):
    with pytest.raises(CommandError, match=code):
        darwin("learning", *arguments.split())


@pytest.mark.slow
def test_a_replay_graduates_repeats_by_its_seed_and_leaves_no_trace(db, tmp_path):
    with (path := tmp_path / "rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "team"), *sorted(messages(300), key=lambda r: r[1])])
    arguments = ["learning", "replay", path, "--input", "text", "--label", "team", "--json"]
    report = darwin(*arguments, "--seed", 3)
    assert list(report) == ["requests", "phase", "teacher_calls", "final_fifth"]
    assert (report["requests"], report["phase"]) == (300, "autonomous")
    assert 200 < report["teacher_calls"] < 250
    assert report["final_fifth"]["local_share"] > 0.6
    assert report["final_fifth"]["accuracy"] == 1
    assert darwin(*arguments, "--seed", 3) == report != darwin(*arguments, "--seed", 4)
    assert not Task.objects.exists()
    assert not Exchange.objects.exists()


def test_a_replay_points_out_labels_that_look_like_one(db):
    rows, notes = [("a", "Billing"), ("b", "billing."), ("c", "account")], []
    report = replay(rows, seed=0, progress=notes.append, embed=no_embedding)
    assert (report["phase"], report["teacher_calls"]) == ("remote_only", 3)
    assert [note.partition(": ")[2] for note in notes] == ["Billing, billing."]


@pytest.mark.parametrize(
    "content",
    [
        b'text,team\n"a, b",x\n',
        b"\xef\xbb\xbfteam;text\r\n\r\n x ;a, b\r\n;\r\n",
        "text\tteam\na, b\tx".encode("utf-16"),
        b'text,team\n"a, b",x\ntext,team\n',
        b"sep=;\r\ntext;team\r\na, b;x\r\n",
        b"Tickets, by team, for March\r\rtext;team\ra, b;x",
        b"Tickets, by team\nTEXT; Team:\na, b;x\n\xef\xbb\xbftext;team",
        b"Text;text;TEAM\nanother;a, b;x",
    ],
)
def test_a_file_is_read_as_spreadsheets_save_it(tmp_path, content):
    (path := tmp_path / "rows.csv").write_bytes(content)
    assert read_labelled(path, "text", "team") == [("a, b", "x")]


def test_a_column_is_named_however_its_header_is_spelt(db, tmp_path):
    (path := tmp_path / "rows.csv").write_text("Ticket\u00a0Text,ÉQUIPE\nmy parcel,delivery\n")
    replaying = ["learning", "replay", path, "--json", "--input", "ticket_text", "--label"]
    assert darwin(*replaying, "équipe")["requests"] == 1
    with pytest.raises(CommandError, match="same_column"):
        darwin(*replaying, "Ticket-Text")


@pytest.mark.parametrize(
    ("content", "code", "naming"),
    [
        (b"", "unknown_column", '"text"'),
        (b"text,label\na,b", "unknown_column", "It has: text, label"),
        (b"text,team,team\na,b,c", "unknown_column", "more than one"),
        (b"text,team\n", "no_rows", "no rows"),
        (b"text,team\na,x\nb,\n", "invalid_row", "Line 3"),
        (b"Tickets\ntext,team\nb,\n", "invalid_row", "Line 3"),
        (b"Texts;Teams\na, b, c;x", "unknown_column", "It has: Texts, Teams"),
        (b"Text,TEXT,team\na,b,c", "unknown_column", "more than one"),
        (b"text,team\na, b,x\n", "invalid_row", "3 values"),
        (b'text,team\n"a,x\nb,y\n', "invalid_row", "end of data"),
        (bytes(range(256)), "unreadable_file", "--encoding"),
    ],
)
def test_a_file_that_would_mislead_is_refused(tmp_path, content, code, naming):
    (path := tmp_path / "rows.csv").write_bytes(content)
    with refused(code, naming):
        read_labelled(path, "text", "team")
