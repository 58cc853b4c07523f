"""The console at /ui in a tab, worked by the keyboard."""

import json

from .driver import Tab

REPORT_VIOLATIONS = """() => addEventListener("securitypolicyviolation",
    (event) => reportError(new Error(`violated ${event.violatedDirective}`)))"""


class Console(Tab):
    def __init__(self, browser, node, **size):
        super().__init__(browser, **size)
        self.node = node
        browser.call("script.addPreloadScript", functionDeclaration=REPORT_VIOLATIONS,
                     contexts=[self.id])

    def open(self, address="", token=None):
        """Loads the page, and signs in if there is a token."""
        self.visit(f"{self.node.url}/ui/{address}")
        if token:
            self.sign_in(token)
        return self

    def sign_in(self, token=None, **user_and_password):
        self.submit(**(user_and_password or {"token": token}))
        self.wait_for("#viewer", "")

    def go(self, address):
        self.evaluate(f"location.hash = {json.dumps(address)}")

    def address(self):
        return self.evaluate("location.hash")

    def activate(self, text, within="main"):
        """Presses Enter on the link or button that has this text."""
        self.focus(f"{within} :is(a, button)", text)
        self.press("Enter")

    def move_to(self, member):
        """Follows the link to it in the notice of an outage."""
        self.activate(member.name, "#outage")
        self.wait_for_page(f"{member.url}/ui/")

    def fill(self, selector, text):
        """Replaces the text of a field."""
        self.focus(selector)
        self.evaluate("document.activeElement.select()")
        self.insert(text) if text else self.press("Backspace")

    def submit(self, **fields):
        for name, text in fields.items():
            self.fill(f"[name={name}]", text)
        self.press("Enter")

    def value_of(self, selector):
        self.wait_for(selector, "")
        return self.evaluate(f"document.querySelector({json.dumps(selector)}).value")
