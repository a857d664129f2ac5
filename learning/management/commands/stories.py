from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser
from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.core.management.base import DarwinCommand, add_encoding_flag, add_json_flag
from darwin_site.errors import Refusal
from learning.stories import queries, services
from learning.stories.files import read_stories


class Command(DarwinCommand):
    help = "Store a file of stories, or write the story files afresh from the database."

    def add_arguments(self, parser: CommandParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        add = verbs.add_parser("import", help="store the stories of a .jsonl file")
        add.add_argument("file", type=Path)
        add_encoding_flag(add)
        add.set_defaults(run=self.import_file)
        rebuild = verbs.add_parser("rebuild", help="write each story type's file afresh")
        rebuild.add_argument("story_type", nargs="?", default="", help="only this type's")
        rebuild.set_defaults(run=self.rebuild)
        for verb in (add, rebuild):
            add_json_flag(verb)

    def handle(self, *args: Any, **options: Any) -> None:
        queries.require_stories()
        document, sentence = options["run"](options)
        if options["json"]:
            self.print_json(document)
        else:
            self.stdout.write(sentence)

    def import_file(self, options: dict[str, Any]) -> tuple[dict[str, int], str]:
        stories = read_stories(options["file"], options["encoding"])
        stored = taught = 0
        untaught: list[str] = []
        for story in stories:
            try:
                receipt = services.store_story(System.COMMAND_LINE, story, now=timezone.now())
            except Refusal as refusal:
                message = f"Stopped at {story.story_id}; those above it are stored. {refusal}"
                raise Refusal(refusal.code, message) from None
            stored, taught = stored + receipt.is_new, taught + receipt.taught
            untaught += receipt.untaught.values()
        if untaught:
            self.note(f"{len(untaught):,} steps are no examples. For the first: {untaught[0]}")
        sentence = f"Stored {stored:,} of {len(stories):,} stories, with {taught:,} new examples."
        return {"stories": len(stories), "stored": stored, "taught": taught}, sentence

    def rebuild(self, options: dict[str, Any]) -> tuple[dict[str, Any], str]:
        counts = services.rebuild_files(System.COMMAND_LINE, options["story_type"])
        lines = [f"stories/{name}.jsonl holds {count:,}." for name, count in counts.items()]
        return {"story_types": counts}, "\n".join(lines) or "There are no story types yet."
