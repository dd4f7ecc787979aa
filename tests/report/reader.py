"""What a person does with the page."""

import csv
import re
from dataclasses import dataclass

DIFFERENCES = """[...document.querySelectorAll("#differences [data-name]")].map(row => [
    row.dataset.name,
    row.dataset.change,
    [...row.querySelectorAll("td")].map(td => td.title || (td.firstElementChild ?? td).lastChild.data),
])"""


def by_name_and_change(rows):
    return {(name, change): cells for name, change, cells in rows}


@dataclass
class Reader:
    page: object

    def names(self):
        """The runs on the table's present page."""
        return self.page.locator("#table tbody .link").all_text_contents()

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    def search(self, text):
        self.page.get_by_label("Search runs").fill(text)

    def judge_by(self, label):
        if self.page.is_visible("#metric"):
            self.page.get_by_role("combobox").select_option(label)
        else:
            self.page.click("#metric-search summary")
            self.page.get_by_label("Find metric").fill(label)
            self.press(label)

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def focused(self):
        return self.page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent")

    def rows(self, table):
        """The cells of a table's body, as they are shown."""
        return self.page.locator(f"{table} tbody tr").evaluate_all(
            "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.trim()))"
        )

    def column(self, label):
        place = self.texts("#table thead th").index(label)
        return [row[place] for row in self.rows("#table")]

    def sort_by(self, label):
        self.page.locator("#table thead").get_by_role("button", name=label, exact=True).click()

    def show(self, column, chooser="#column-choice", shown=True):
        self.page.click(f"{chooser} summary")
        self.page.locator(chooser).get_by_label(column, exact=True).set_checked(shown)
        self.page.keyboard.press("Escape")

    def brush(self, column, start, end):
        """Drags between two ticks, given by their labels, and a few pixels beyond each."""
        axis = self.page.locator(f'.axis[data-column="{column}"]')
        axis.scroll_into_view_if_needed()
        track = axis.locator(".track").bounding_box()
        boxes = [axis.get_by_text(label, exact=True).bounding_box() for label in (start, end)]
        top, bottom = sorted(box["y"] + box["height"] / 2 for box in boxes)
        self.page.mouse.move(track["x"] + 10, top - 4)
        self.page.mouse.down()
        self.page.mouse.move(track["x"] + 10, bottom + 4, steps=2)
        self.page.mouse.up()

    def pick(self, *names):
        for name in names:
            self.search(name)
            self.page.get_by_label(f"Compare {name}", exact=True).check()
        self.search("")

    def open(self, name):
        self.search(name)
        self.page.locator("#table").get_by_role("button", name=name, exact=True).click()
        return self.page.get_by_role("dialog")

    def differences(self):
        """Each row's cells, by its name and its kind of change."""
        return by_name_and_change(self.page.evaluate(DIFFERENCES))

    def heights(self, figure, selector):
        """The values that a path goes through, read off the plot's own axis."""
        ticks = figure.locator(".up").evaluate_all(
            "all => all.map(t => [+t.textContent, t.getAttribute('y') - 4])"
        )
        (low, bottom), (high, top) = ticks[0], ticks[-1]
        pixels = re.findall(r" (-?[\d.]+)", figure.locator(selector).get_attribute("d"))
        return [low + (high - low) * (float(y) - bottom) / (top - bottom) for y in pixels]

    def download(self):
        with self.page.expect_download() as started:
            self.page.get_by_role("button", name="Download CSV").click()
        with open(started.value.path(), encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))
