"""Each database's own full-text index, over the terms that Darwin has already worked out."""

from typing import Any

from django.db import migrations

# SQLite drops these triggers whenever a migration rebuilds the passages' table.
CREATE = {
    "sqlite": [
        "CREATE VIRTUAL TABLE retrieval_fulltext USING fts5(terms, content='retrieval_passage', content_rowid='id', tokenize='ascii', detail='none', columnsize=0)",
        "CREATE TRIGGER retrieval_indexed AFTER INSERT ON retrieval_passage BEGIN INSERT INTO retrieval_fulltext (rowid, terms) VALUES (new.id, new.terms); END",
        "CREATE TRIGGER retrieval_unindexed AFTER DELETE ON retrieval_passage BEGIN INSERT INTO retrieval_fulltext (retrieval_fulltext, rowid, terms) VALUES ('delete', old.id, old.terms); END",
    ],
    "postgresql": [
        "ALTER TABLE retrieval_passage ADD COLUMN lexemes tsvector GENERATED ALWAYS AS (array_to_tsvector(array_remove(string_to_array(replace(terms, E'\\n', ' '), ' '), ''))) STORED",
        "CREATE INDEX retrieval_fulltext ON retrieval_passage USING gin (lexemes) WITH (fastupdate = off)",
    ],
}
DROP = {
    "sqlite": [
        "DROP TRIGGER retrieval_indexed",
        "DROP TRIGGER retrieval_unindexed",
        "DROP TABLE retrieval_fulltext",
    ],
    "postgresql": ["ALTER TABLE retrieval_passage DROP COLUMN lexemes"],
}


def create(apps: Any, editor: Any) -> None:
    for statement in CREATE[editor.connection.vendor]:
        editor.execute(statement)


def drop(apps: Any, editor: Any) -> None:
    for statement in DROP[editor.connection.vendor]:
        editor.execute(statement)


class Migration(migrations.Migration):
    dependencies = [("retrieval", "0001_initial")]

    operations = [migrations.RunPython(create, drop)]
