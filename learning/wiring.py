"""The three things that the router reaches out to. A replay supplies its own."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

from darwin_site.access.actors import Actor
from learning import training
from learning.models import Lane
from learning.prompts import Request
from learning.students.cases import Embed
from learning.students.serving import embed
from learning.teachers import Lesson, ask_teacher


@dataclass(frozen=True)
class Wiring:
    teacher: Callable[[Actor, Lane, Request, date], Lesson]
    embed: Embed
    train: Callable[[Lane], object]


LIVE = Wiring(ask_teacher, embed, training.enqueue)
