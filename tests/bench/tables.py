"""The suite's results as Markdown tables, and their places in docs/reference/performance.md."""

import re
from dataclasses import dataclass, field


def figure(number):
    """To three significant digits, as further ones are noise."""
    rounded = float(f"{number:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def ratio(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.1f}"


@dataclass
class Table:
    heading: list
    rows: list = field(default_factory=list)
    failures: list = field(default_factory=list)  # What was measured, and is not good enough.

    def add(self, *cells):
        assert len(cells) == len(self.heading), cells
        self.rows.append(list(cells))

    def markdown(self):
        lines = ["| " + " | ".join(row) + " |" for row in (self.heading, *self.rows)]
        return "\n".join([lines[0], "|---" * len(self.heading) + "|", *lines[1:]]) + "\n"

    def aligned(self):
        rows = [[cell.replace("`", "").replace("*", "") for cell in row]
                for row in (self.heading, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*rows)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _place(page, name):
    found = re.search(rf"<!-- {name} -->\n(.*?)<!-- end -->", page, re.S)
    if not found:
        raise ValueError(f"the page has no place marked <!-- {name} -->")
    return found


def replace_table(page, name, table):
    place = _place(page, name)
    return page[:place.start(1)] + table.markdown() + page[place.end(1):]


def read_table(page, name):
    """The rows of a table in the page, each by its headings."""
    rows = [[cell.strip() for cell in line.split("|")[1:-1]]
            for line in _place(page, name)[1].splitlines()]
    return [dict(zip(rows[0], row)) for row in rows[2:]]
