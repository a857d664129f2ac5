"""MiniWoB++ tasks as contracts: a pattern that takes the inputs from the page's instruction, and
the steps that a person would write after seeing one episode."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    name: str
    instruction: str
    steps: tuple[dict[str, str | int], ...]


def step(kind: str, name: str, data: str = "", within: str = "") -> dict[str, str]:
    fields = {"action_kind": kind, "name": name, "test_data_symbolic_ref": data, "within": within}
    return {key: value for key, value in fields.items() if value}


def click(name: str, within: str = "") -> dict[str, str]:
    return step("click", name, within=within)


def fill(name: str, data: str) -> dict[str, str]:
    return step("fill", name, data)


SUBMIT = click("Submit")
QUOTED = r'"(?P<text>.*)"'
LOGIN = r'username "(?P<user>.*)" and the password "(?P<word>.*)" into'
LOGIN_STEPS = (fill("Username", "user"), fill("Password", "word"), click("Login"))
MOVIES = r"for (?P<genre>.*) movies directed by (?P<director>.*) from year (?P<year>\d+)"
MOVIE_STEPS = (fill("Genre", "genre"), fill("Director", "director"), fill("Year", "year"), SUBMIT)
EMAIL = r"by (?P<sender>.*?) and "

TASKS = (
    # Several buttons may say the same, and any of them is right.
    Task("click-button", QUOTED, (click("{text}") | {"position": 1},)),
    Task("click-button-sequence", "", (click("ONE"), click("TWO"))),
    Task("click-dialog", "", (click("Close"),)),
    Task("click-link", QUOTED, (click("{text}"),)),
    Task("click-option", r"Select (?P<text>.*) and click", (step("check", "{text}"), SUBMIT)),
    Task("click-tab", r"#(?P<number>\d)", (click("Tab #{number}"),)),
    Task("choose-list", r"Select (?P<text>.*) from", (step("select", "List", "text"), SUBMIT)),
    Task("enter-text", QUOTED, (fill("Text", "text"), SUBMIT)),
    Task("enter-text-dynamic", QUOTED, (fill("Text", "text"), SUBMIT)),
    Task(
        "enter-password",
        QUOTED,
        (fill("Password", "text"), fill("Verify password", "text"), SUBMIT),
    ),
    Task("login-user", LOGIN, LOGIN_STEPS),
    Task("multi-orderings", MOVIES, MOVIE_STEPS),
    Task("email-inbox-delete", EMAIL, (click("Trash", "{sender}"),)),
    Task("email-inbox-important", EMAIL, (click("Star", "{sender}"),)),
    Task(
        "email-inbox-reply",
        EMAIL + r".*text " + QUOTED,
        (click("{sender}"), click("Reply"), fill("Reply text", "text"), click("Send")),
    ),
    Task(
        "email-inbox-forward",
        EMAIL + r"forward that email to (?P<recipient>.*)\.",
        (click("{sender}"), click("Forward"), fill("To", "recipient"), click("Send")),
    ),
    # In these the steps themselves change with the seed, which a straight program cannot follow.
    Task("login-user-popup", LOGIN, (*LOGIN_STEPS[:2], click("OK"))),
    Task("multi-layouts", MOVIES, MOVIE_STEPS),
)
