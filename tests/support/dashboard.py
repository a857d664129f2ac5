"""A person at Darwin's pages, in Chromium."""

from playwright.sync_api import expect

PATIENCE_MS = 90_000  # real workers do the work, on a machine that may be busy


class Dashboard:
    def __init__(self, page):
        self.page = page
        self.faults = []
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: self.faults.append(error))
        page.on("response", lambda reply: reply.status >= 500 and self.faults.append(reply.url))
        page.on(
            "console",
            lambda line: "Content Security" in line.text and self.faults.append(line.text),
        )

    def create_admin(self, link):
        self.page.goto(link)
        self.page.get_by_label("Username").fill("admin")
        self.page.get_by_label("Password").fill("a long walk by the river")
        self.press("Create account")

    def open(self, workspace, tab=None):
        self.page.get_by_role("navigation", name="Main").get_by_role("link", name=workspace).click()
        if tab:
            self.page.get_by_role("navigation", name=workspace).get_by_role(
                "link", name=tab
            ).click()

    def press(self, button):
        self.page.get_by_role("button", name=button).click()

    def link(self, name):
        return self.page.get_by_role("main").get_by_role("link", name=name).first

    def follow(self, name):
        self.link(name).click()

    def sees(self, text):
        expect(self.page.get_by_role("main")).to_contain_text(text, timeout=PATIENCE_MS)

    def does_not_see(self, text):
        expect(self.page.get_by_role("main")).not_to_contain_text(text)

    def open_in_new_tab(self, name):
        with self.page.context.expect_page() as tab:
            self.follow(name)
        tab.value.wait_for_load_state()
        return tab.value
