"""A new team's first day with the vault: three people, each in a browser of their own."""

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import Dashboard
from tests.vault.test_uploads import write

pytestmark = pytest.mark.slow

HANDBOOK = {
    "book/pay/salaries.md": b"# Salaries\n\nA senior engineer earns 91,500 euros a year.",
    "book/travel-2024.md": b"# Travel in 2024\n\nHotels may cost 100 euros a night.",
    "book/travel.md": b"# Travel\n\n## Trains\n\nBook second class.\n\n## Hotels\n\n"
    b"Hotels may cost 150 euros a night.\n\n## Meals\n\nDinner is repaid up to 30 euros.",
    "book/parking.md": b"# Parking\n\nVisitors park in the yard.",
}


def join(installation, browser, role):
    link = installation.run("user", "add", role, "--role", role, "--domains", "hr").stdout.strip()
    person = Dashboard(browser.new_context(viewport={"width": 1280, "height": 720}).new_page())
    person.page.goto(installation.url + "/" + link.split("/", 3)[3])
    person.page.get_by_label("Password").fill("a long walk by the river")
    person.page.keyboard.press("Enter")
    person.page.get_by_role("navigation", name="Main").wait_for()
    return person


def upload(person, field, path, *ticks):
    person.open("Vault", "Documents")
    person.follow("Upload")
    person.page.get_by_label(field).set_input_files(path)
    for tick in ticks:
        person.page.get_by_label(tick).check()
    person.press("Upload")
    person.sees("Result")


def open_document(person, doc_id):
    person.open("Vault", "Documents")
    listed = person.page.locator(f'.path:text-is("{doc_id}")')
    person.page.get_by_role("row").filter(has=listed).get_by_role("link").click()


def ask(person, question):
    person.page.locator("#id_question").fill(question)
    person.page.keyboard.press("Enter")
    expect(person.page.locator("#latest .question")).to_have_text(question, timeout=60_000)


def test_a_team_uploads_edits_and_asks(installation, browser, tmp_path):
    write(tmp_path, HANDBOOK)
    with installation.serving():
        roles = ("admin", "operator", "guest")
        admin, operator, guest = people = [join(installation, browser, role) for role in roles]
        upload(operator, "Or a folder", tmp_path / "book")
        upload(operator, "Files or a zip", tmp_path / "book/pay/salaries.md", "Confidential")
        operator.sees("holding the same text: hr/pay/salaries")

        for person in (admin, operator):
            open_document(person, "travel")
            person.follow("Edit")
        text = admin.page.get_by_label("Text").input_value()
        admin.page.get_by_label("Supersedes").fill("travel-2024")
        admin.page.get_by_label("Text").fill(text.replace("30 euros", "35 euros"))
        admin.press("Save a new version")
        admin.sees("Saved travel")
        operator.page.get_by_label("Text").fill(text.replace("150", "180"))
        operator.press("Save a new version")
        operator.sees("admin saved version 2 meanwhile")
        expect(operator.page.get_by_label("Text")).to_have_value(text.replace("150", "180"))
        operator.press("Save a new version")
        operator.sees("Travel in 2024")
        operator.follow("History")
        operator.follow("Version 2")
        operator.sees("Supersedes: nothing travel-2024")

        open_document(admin, "parking")
        admin.press("Delete")
        upload(operator, "Or a folder", tmp_path / "book")
        operator.sees("Some files were held back")
        operator.follow("upload again and tick")
        operator.sees("Overwrite travel")

        questions = ["What does a senior engineer earn?", "Which class of train do I book?"]
        for question in [*questions, "Where do visitors park?", "Is dinner repaid?"] * 2:
            ask(guest, question)
            expect(guest.page.locator("#latest")).to_be_in_viewport(ratio=1)
        guest.does_not_see("91,500")
        guest.does_not_see("in the yard")

        guest.page.context.set_offline(True)
        guest.page.locator("#id_question").fill("What may hotels cost?")
        guest.press("Ask")
        guest.sees("Darwin cannot be reached")
        expect(guest.page.get_by_role("alert")).to_be_in_viewport()
        guest.page.context.set_offline(False)
        guest.press("Ask")
        guest.sees("180 euros")
        expect(guest.page.get_by_role("alert")).to_have_count(0)
        guest.page.locator("#latest").get_by_role("link").click()
        expect(guest.page.locator("#spot")).to_contain_text("180 euros")
        guest.sees("Book second class")

        for doc_id in ("salaries", "pay/salaries", "travel", "travel-2024"):
            open_document(admin, doc_id)
            admin.press("Delete")
        admin.open("Vault", "Domains")
        admin.follow("hr")
        admin.follow("Delete domain")
        admin.sees("This erases 5 deleted documents for good")
        admin.page.get_by_label("Type the domain").fill("hr")
        admin.press("Delete domain")
        admin.sees("Deleted hr")
        assert [person.faults for person in people] == [[]] * 3


def test_a_page_that_cannot_refresh_itself_says_so_until_it_can(installation, browser):
    installation.run("target", "add", "shop", "--production-url", "http://127.0.0.1:3000")
    with installation.serving():
        admin = join(installation, browser, "admin")
        admin.page.goto(f"{installation.url}/t/shop/observations/")
        admin.page.context.set_offline(True)
        expect(admin.page.get_by_role("alert")).to_contain_text("out of date", timeout=30_000)
        admin.sees("Observations")
        admin.page.context.set_offline(False)
        expect(admin.page.get_by_role("alert")).to_have_count(0, timeout=30_000)
