"""The review page, in a real browser on a real process."""

import http.client
import os
import subprocess
from pathlib import Path

import pytest

from ifnoise_jax import audit_labels, load_run
from ifnoise_jax.audit.store.folder import locked
from tests.helpers import start_python
from tests.review.helpers import ATTACK, logged
from tests.tasks.made import answer_pairs, rated_rows, sentences, tagged_rows, write_conll

pytestmark = pytest.mark.slow


@pytest.fixture
def opened(browser):
    servers, faults = [], []

    def open_page(folder, width=1200, stalled=None, **device):
        """The first save is held back, in the list `stalled`."""
        if not isinstance(folder, str):
            servers.append(
                start_python(
                    "-m", "ifnoise_jax", "review", folder, "--no-browser", stdout=subprocess.PIPE, text=True
                )
            )
        page = browser.new_page(viewport={"width": width, "height": 700}, **device)
        page.on("pageerror", lambda error: faults.append(error))
        if stalled is not None:  # before the page loads, or a request could slip past
            page.route("**/answers", lambda route: route.continue_() if stalled else stalled.append(route))
        page.goto(folder if isinstance(folder, str) else servers[-1].stdout.readline().split()[-1])
        page.wait_for_selector("body:not(.busy) #rows:visible")
        return servers[-1], page

    yield open_page
    for server in servers:
        server.kill()
    assert faults == []


def settled(page):
    page.wait_for_selector("body:not(.busy)", timeout=120_000)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settled(page)


def click(page, selector):
    page.locator(selector).first.click()
    settled(page)


def shown_id(page):
    return page.inner_text("#place").partition("id ")[2].partition(".")[0]


def test_a_text_table_by_keyboard_through_a_reload_a_change_of_mind_and_a_kill(texts, opened):
    queue = load_run(texts).queue
    ids, given = list(queue["id"]), list(queue["given_label"])
    server, page = opened(texts)
    assert (
        ATTACK in page.inner_text("#example")
        and page.title() == "Review: data"
        and "label: " in page.inner_text("#votes")
    )
    press(page, "Enter", "2", "?", "s", "1", "u", "u", "3", *"k" * 20)
    assert logged(texts) == [
        (ids[0], given[0]), (ids[1], "bug"), (ids[2], "cannot tell"), (ids[4], "billing"), (ids[4], "undone"),
        (ids[3], "delivery"), *zip(ids[4:24], given[4:24], strict=True),
    ]  # fmt: skip
    assert "differ from the reviewer's" in page.inner_text("#estimate")

    page.reload()
    page.wait_for_selector("body:not(.busy) #rows:visible")
    click(page, "#to-list")
    click(page, f"#entries li:has-text('id {ids[1]},') button")
    press(page, "1")
    assert page.locator("#entries li").count() == 24 and "You said billing" in page.inner_text("#entries li")
    assert logged(texts)[26:] == [(ids[1], "billing")] and not page.is_visible("#to-disputes")

    click(page, "#to-rows")
    page.set_viewport_size({"width": 375, "height": 500})
    server.kill()
    server.wait()
    place = page.inner_text("#place")
    press(page, "k", "s")
    page.mouse.wheel(0, 2000)
    assert (
        "Not saved" in page.inner_text("#problem") and 0 <= page.locator("#problem").bounding_box()["y"] < 50
    )
    assert page.inner_text("#place") == place and len(logged(texts)) == 27


def test_inputs_during_a_stalled_save_or_a_refit_answer_nothing(texts, opened):
    stalled = []
    _, page = opened(texts, stalled=stalled)
    first = shown_id(page)
    for key in "1k2k":
        page.keyboard.press(key)
    page.wait_for_selector("#waiting:visible")
    stalled[0].abort()
    settled(page)
    click(page, "#retry")
    assert logged(texts) == [(first, "billing")] and not page.is_visible("#problem")

    page.dblclick("#keep", delay=150)
    settled(page)
    page.click("#refit")
    for key in "k1k":
        page.keyboard.press(key)
    assert "Learning from your answers" in page.inner_text("#refitted")
    settled(page)
    assert len(logged(texts)) == load_run(texts).metrics[
        "reviewed"
    ] == 2 and "0 before, 2 now" in page.inner_text("#refitted")
    assert (
        "Reviews of 2 rows" in page.request.get(page.url + page.get_attribute("#refitted a", "href")).text()
    )

    connection = http.client.HTTPConnection(page.url.split("/")[2], timeout=10)
    connection.request("POST", "/answers", headers={"Content-Length": str(50 * 2**20)})
    assert connection.getresponse().status == 413  # before any of the body is sent


def test_two_tabs_get_different_rows_and_each_undoes_its_own(texts, opened):
    _, one = opened(texts)
    _, other = opened(one.url)
    ids = shown_id(one), shown_id(other)
    press(one, "1")
    press(other, "2")
    assert len({*ids, shown_id(one), shown_id(other)}) == 4
    press(one, "u")
    assert (
        logged(texts) == [(ids[0], "billing"), (ids[1], "bug"), (ids[0], "undone")]
        and shown_id(one) == ids[0]
    )


def test_a_hundred_classes_at_a_phones_width(hundred, opened):
    _, page = opened(hundred, width=375)
    buttons = page.locator("#classes button")
    assert buttons.count() <= 8 and buttons.first.inner_text().strip() in page.inner_text("#votes")
    assert page.locator("#choices kbd:visible:has-text('Enter')").count() == 1
    click(page, "#all-classes")
    assert buttons.count() == 100 and page.evaluate("document.documentElement.scrollWidth") <= 375
    page.keyboard.type("urn sky!")
    assert page.is_visible("#no-match") and logged(hundred) == []
    press(page, "Enter", "Backspace", "Enter")
    page.keyboard.type("kiwi")
    assert page.locator("#choices kbd:visible:has-text('Enter')").count() == 1
    press(page, "ArrowDown", "ArrowDown", "Enter")
    assert [label for _, label in logged(hundred)] == ["sky urn", "kiwi cup"]


def test_a_grid_of_images(photos, opened):
    _, page = opened(photos)
    assert page.eval_on_selector("#example img", "image => image.naturalWidth") == 16
    press(page, "Enter")
    click(page, "#to-grid")
    selects = page.locator("#tiles select")
    selects.first.select_option(index=5)
    third, count = selects.first.input_value(), selects.count()
    for index in (1, 0):
        page.select_option("#confusion", index=index)
        settled(page)
    page.locator("#tiles button").last.focus()
    press(page, "Enter", "Enter", "u")  # to the given class, and then left out
    assert selects.first.input_value() == third and len(logged(photos)) == 1
    click(page, "#save-grid")
    assert len(logged(photos)) == count and logged(photos)[1][1] == f"kind {int(third):02}"
    click(page, "#undo-grid")
    assert page.inner_text("#estimate").endswith("1 reviewed, 0 changed.")


@pytest.mark.parametrize("count", [3, 100])
def test_tags_are_switched_by_key_and_by_search(count, tmp_path, opened):
    names = [f"tag {number:03}" for number in range(count - 1)] + [ATTACK]
    table = tagged_rows(300, names).drop(columns="truth")
    run = audit_labels(table, "tags", task="tags", id="id", out=tmp_path / "run")
    ids, given = run.queue["id"], table.set_index("id")["tags"].map(set)
    _, page = opened(run.folder)
    press(page, *(["3"] if count == 3 else ["0", "0", "1", "Enter"]))
    assert page.inner_text("#verb") == "Save" and logged(run.folder) == []
    press(page, "Enter", "Enter")
    while page.locator('#classes [aria-pressed="true"]').count():
        click(page, '#classes [aria-pressed="true"]')
    press(page, "Enter")
    said = [set(label.split("|")) for _, label in logged(run.folder)]
    assert said == [given[ids[0]] ^ {"tag 001"} or {"(none)"}, given[ids[1]] or {"(none)"}, {"(none)"}]
    click(page, "#to-list")
    assert "You said no tags" in page.inner_text("#entries li") and page.title() == "Review: data"


def test_spans_are_marked_by_keyboard_and_by_touch(tmp_path, opened):
    rows = [[(ATTACK, "O", "O"), *row] for row in sentences(60, missing=0.1, length=30)]
    run = audit_labels(write_conll(tmp_path / "a.conll", rows), encoder="none", out=tmp_path / "run")
    first = [word[1] for word in rows[int(run.queue["id"][0]) - 1]]
    _, page = opened(run.folder)
    press(page, "ArrowDown", "Delete", "Escape", "ArrowRight", "ArrowRight", "Shift+ArrowRight", "2", "Enter")
    start = next(place for place, tag in enumerate(first) if tag != "O")
    first[1:3], first[start : start + 2] = ["B-PER", "I-PER"], "OO"
    assert logged(run.folder) == [(run.queue["id"][0], " ".join(first))] and ATTACK in page.inner_text(
        "#sentence"
    )
    address = page.url
    page.goto("about:blank")
    _, phone = opened(address, 360, has_touch=True, is_mobile=True)
    second = [word[1] for word in rows[int(shown_id(phone)) - 1]]
    for place in (27, 25):
        phone.locator(".word").nth(place).tap()
    phone.locator("#classes button").first.tap()
    assert phone.evaluate("document.documentElement.scrollWidth") <= 360
    assert phone.eval_on_selector("#example", "box => box.scrollHeight <= box.clientHeight")
    phone.tap("#keep")
    settled(phone)
    second[25:28] = "B-LOC", "I-LOC", "I-LOC"
    assert logged(run.folder)[1][1] == " ".join(second)
    click(phone, "#refit")
    assert "up to date" in phone.inner_text("#refit-title") and run.metrics["reviewed"] == 2


def look(page, name):
    """With IFNOISE_SCREENS set to a folder, the screen is saved there."""
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    if folder := os.environ.get("IFNOISE_SCREENS"):
        page.screenshot(path=Path(folder, f"{name}.png"))


def is_in_view(page, selector):
    box = page.locator(selector).first.bounding_box()
    return box["y"] >= -1 and box["y"] + box["height"] <= page.viewport_size["height"] + 1


def test_a_word_typed_during_a_save_is_searched_whole_and_without_its_accents(hundred, opened):
    stalled = []
    _, page = opened(hundred, stalled=stalled)
    page.keyboard.press("Enter")
    page.wait_for_selector("#waiting:visible")
    page.keyboard.type("ro")
    stalled[0].continue_()
    settled(page)
    page.keyboard.type("se jar")
    look(page, "search")
    press(page, "Enter")
    assert logged(hundred)[1][1] == "rosé jar" and "rosé jar" in page.inner_text("#last")


def test_undo_takes_back_a_change_and_an_overruled_answer_says_so(texts, opened):
    _, page = opened(texts)
    first = shown_id(page)
    press(page, "1", "2")
    click(page, "#to-list")
    click(page, f"#entries li:has-text('id {first},') button")
    press(page, "3", "u")
    assert "You said billing" in page.inner_text(f"#entries li:has-text('id {first},')")
    run = load_run(texts).review({first: "bug"}, reviewer="Bo")
    run.review(run.conflicts.assign(true_label="bug"), reviewer="Cy")
    click(page, "#to-list")
    assert "what counts is bug (Cy" in page.inner_text(f"#entries li:has-text('id {first},')")
    look(page, "overruled")
    click(page, f"#entries li:has-text('id {first},') button")
    press(page, "1")
    assert not page.is_visible("#to-disputes")
    click(page, "#to-rows")
    click(page, "#junk")
    click(page, "#to-new-class")
    page.keyboard.type("sales")
    press(page, "Enter")
    click(page, "#refit")
    assert {"sales"} == set(run.export()["corrected_label"]) - set(run.classes) and run.metrics["junk"] == 1


def test_a_row_that_another_tab_took_is_not_asked_twice_and_a_restart_leads_back(texts, opened):
    server, one = opened(texts)
    skipped = shown_id(one)
    press(one, "s")
    _, other = opened(one.url)
    assert shown_id(other) == skipped
    press(one, "u")
    assert f"Another page has taken id {skipped}" in one.inner_text("#place")
    server.kill()
    server.wait()
    press(other, "1")
    assert "run `ifnoise review` again" in other.inner_text("#problem")
    again = start_python(
        "-m", "ifnoise_jax", "review", texts, "--no-browser", stdout=subprocess.PIPE, text=True
    )
    try:
        assert again.stdout.readline().split()[-1] == other.url
        click(other, "#retry")
        assert logged(texts) == [(skipped, "billing")]
    finally:
        again.kill()


def test_a_refit_waits_for_one_that_is_under_way(texts, opened):
    _, page = opened(texts)
    press(page, "1")
    with locked(texts):
        page.click("#refit")
        page.wait_for_selector("#refit-title:has-text('2 s')")
    settled(page)
    assert "up to date" in page.inner_text("#refit-title")


def test_a_span_is_what_was_clicked_and_a_draft_can_be_undone(tmp_path, opened):
    rows = sentences(60, missing=0, length=40)
    run = audit_labels(write_conll(tmp_path / "a.conll", rows), encoder="none", out=tmp_path / "run")
    _, page = opened(run.folder, 360, has_touch=True, is_mobile=True)
    before = page.inner_text("#given")

    def mark(first, last):
        for place in (first, last):
            page.locator(".word").nth(place).tap()
        assert is_in_view(page, "#classes button")
        page.locator("#classes button").first.tap()
        return page.locator("mark .word").count()

    count = page.locator(".word").count()
    assert [mark(0, count - 1), mark(1, count - 1), mark(5, 5)] == [count, count - 1, 1]
    look(page, "spans")
    for _ in range(3):
        click(page, "#undo")
    assert page.inner_text("#given") == before and logged(run.folder) == []


def test_no_tag_moves_under_the_pointer(tmp_path, opened):
    table = tagged_rows(300, [f"tag {number:02}" for number in range(30)]).drop(columns="truth")
    _, page = opened(audit_labels(table, "tags", task="tags", id="id", out=tmp_path / "run").folder)
    click(page, "#all-classes")
    switch = page.locator("#classes button").nth(12)
    switch.scroll_into_view_if_needed()
    before = switch.inner_text(), switch.bounding_box()
    switch.click()
    look(page, "tags")
    assert (switch.inner_text(), switch.bounding_box()) == before


def test_a_rating_is_given_by_key_by_touch_and_by_typing(tmp_path, opened):
    run = audit_labels(rated_rows()[0], "stars", task="ratings", out=tmp_path / "run")
    _, page = opened(run.folder, 360, has_touch=True, is_mobile=True)
    look(page, "ratings")
    press(page, "4")
    page.locator("#classes button").nth(1).tap()
    settled(page)
    page.fill("#value", "3.5")
    press(page, "Enter")
    assert [label for _, label in logged(run.folder)] == ["4", "2", "3.5"]


@pytest.mark.parametrize("width", [360, 1200])
def test_long_answers_change_sides_by_lot_and_open_at_their_top(width, tmp_path, opened):
    table, truth = answer_pairs(120, length=150)
    run = audit_labels(table, "label", task="pairs", pair=["a", "b"], encoder="none", out=tmp_path / "run")
    _, page = opened(run.folder, width, has_touch=True)
    places = []
    for turn in range(24):
        row = int(shown_id(page)) - 1
        places.append(page.locator("#sides p").all_inner_texts().index(table[truth[row]][row]))
        assert is_in_view(page, "#sides h3") and is_in_view(page, "#classes button")
        look(page, f"pairs {width}")
        page.eval_on_selector("#example", "box => box.scrollTo(0, 9999)")
        if turn % 2:
            page.locator("#classes button").nth(places[-1]).tap()
        else:
            page.keyboard.press(str(places[-1] + 1))
        settled(page)
    click(page, "#refit")
    rows = run.issues.query("reviewed")
    assert set(places) == {0, 1} and list(rows["suggested_label"]) == list(truth[rows["id"].astype(int) - 1])
