"""The built book in headless Chromium, with no network. Run `make book` first."""

import copy
import json
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import built
import numpy as np
import pandas as pd
import pytest
import torch
from built import PAGES, SCROLLED, SITE, soup
from conftest import ROOT
from PIL import Image
from playwright.sync_api import expect
from pypdf import PdfReader

from tfpaper.estimators.pca import _learned
from tfpaper.pca.learners import Solver
from tfpaper.plans import notebooks

pytestmark = pytest.mark.site
visit = built.visit
ANCHORS = [f"pca-figure-{i}" for i in range(1, 8)] + ["pca-table-1", "pca-table-2"]
ANCHORS += [f"sparse-figure-{i}" for i in range(1, 7)]
REPRODUCING = [f"pca/{name}" for name in ("eigenvalues", "eigenvectors", "real-data")]
REPRODUCING += ["pca/convergence", "pca/relu-softmax"]
REPRODUCING += [f"sparse/{name}" for name in ("selection", "transfer", "high-dimensions", "cifar")]
WEIGHT = "performance.getEntries().reduce((sum, e) => sum + (e.encodedBodySize ?? 0), 0)"
BUT_FIGURES = WEIGHT.replace(".reduce", ".filter(e => !e.name.includes('_images')).reduce")


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_whole(visit, name):
    page, faults = visit(name)
    assert not faults
    assert page.evaluate("[...document.images].every(i => i.naturalWidth > 0 && i.alt)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.evaluate(SCROLLED) == []
    source, pictures = (SITE / name).read_text(), soup(SITE / name).select("picture img")
    wide = sum(((SITE / name).parent / image["src"]).stat().st_size for image in pictures)
    assert page.evaluate(WEIGHT) < 3e6 and page.evaluate(BUT_FIGURES) + wide < 3e6
    for picture in page.locator(".exhibit picture img:visible").all():
        assert picture.evaluate("image => image.currentSrc").endswith("-narrow.webp")
    assert not page.locator("mjx-merror, .math:not(:has(mjx-container)), .stderr").count()
    code = page.locator(".cell_input, .highlight-bash, section > .highlight-python")
    code.evaluate_all("blocks => blocks.forEach(block => block.remove())")
    page.locator("p code", has_text="<!--").evaluate_all("all => all.forEach(e => e.remove())")
    text = page.locator("article").inner_text()
    assert not re.search(r"Traceback|Warning:|\bnan\b", text)
    assert not re.search(r"\\frac|\$[^$\n(]+\$|:::|\*\*[^*\n]+\*\*|<!--", text)  # unrendered markup
    assert str(ROOT) not in source and f"{Path.home()}/" not in source

    for link in soup(SITE / name).select("a[href]"):
        url = urlsplit(link["href"])
        if not url.scheme:
            target = ((SITE / name).parent / unquote(url.path)) if url.path else SITE / name
            assert target.is_file(), link
            assert not url.fragment or soup(target.resolve()).find(id=url.fragment), link


@pytest.mark.parametrize("name", ["pca/construction", "pca/depth", "sparse/dynamics"])
def test_a_slider_moves_its_picture(visit, name):
    page, faults = visit(f"book/{name}.html")
    seen = []
    for key in ("Home", "ArrowRight", "End"):
        page.locator(".slider input").press(key)
        picture = page.locator(".slider img:visible")
        assert picture.count() == 1
        assert picture.get_attribute("alt").endswith(page.locator(".slider output").inner_text())
        seen.append(picture.screenshot())
    assert len(set(seen)) == 3 and not faults


def test_a_phone_reaches_another_chapter_and_a_section(visit):
    page, faults = visit("book/primer.html")
    page.locator(".primary-toggle:visible").click()
    page.locator("dialog[open]").get_by_role("link", name="The power method").click()
    page.wait_for_url("**/power-method.html")
    page.locator(".secondary-toggle:visible").click()
    page.locator("dialog[open]").get_by_role("link", name="Exercises").click()
    assert page.url.endswith("#exercises") and not faults
    assert not page.locator("dialog[open]").count()


def test_folded_code_and_solutions_open(visit):
    page, _ = visit("book/pca/power-method.html")
    for label in ("Show the parameters", "Solution"):
        box = page.locator("details").filter(has_text=label).first
        content = box.locator("pre, p").last
        assert not content.is_visible()
        box.locator("summary").click()
        assert content.is_visible()


def test_the_theme_and_search_buttons_work(visit):
    page, faults = visit("book/primer.html")
    page.locator(".theme-switch-button:visible").click()
    assert page.locator("html").get_attribute("data-theme") == "dark"
    page.evaluate("localStorage.clear()")
    page.locator(".search-button__button:visible").first.click()
    icon, field = (page.locator(f"dialog[open] {part}").bounding_box() for part in ("i", "input"))
    assert icon["x"] + icon["width"] <= field["x"]
    page.keyboard.type("deflation\n")
    page.wait_for_url("**/search.html?q=deflation")
    assert not faults


@pytest.mark.parametrize("word", ["eigenvalues", "overlap", "gap"])
def test_search_results_hold_no_latex(visit, word):
    page, _ = visit(f"search.html?q={word}")
    page.get_by_text("Search finished").wait_for()
    page.wait_for_load_state("networkidle")
    found = page.locator("ul.search").inner_text()
    assert page.locator("ul.search .context").count() > 2 and not re.search(r"\\\S|\$", found)


@pytest.mark.parametrize("label", ["PNG", "PDF", "SVG", "numbers", "runs", "LaTeX", "this chapter"])
def test_a_download_is_saved_from_a_local_file(visit, label):
    page, _ = visit((SITE / "book/pca/eigenvalues.html").as_uri())
    for stamp in page.locator(".stamp summary").all():
        stamp.click()
    link = page.locator("a.download").filter(has_text=label).first
    with page.expect_download() as saved:
        link.click()
    source = (SITE / "book/pca" / link.get_attribute("href")).resolve()
    assert saved.value.suggested_filename == source.name
    assert Path(saved.value.path()).read_bytes() == source.read_bytes()


def download(name):
    (path,) = SITE.glob(f"_downloads/*/{name}")
    return path


def test_downloads_are_fit_for_another_paper():
    for path in SITE.glob("_downloads/*/*.csv"):
        texts = pd.read_csv(path).select_dtypes(exclude=["number", "bool"]).to_numpy().ravel()
        assert not any(re.fullmatch(r"[-\d.,e ±()%]+", str(text)) for text in texts), path
    assert "test_loss" in pd.read_csv(download("pca-figure-7.csv"))
    for anchor in ANCHORS:
        if "table" in anchor:
            assert download(f"{anchor}.tex").read_text().isascii()
        else:
            assert b"/Type3" not in download(f"{anchor}.pdf").read_bytes()
    labels = re.findall("<!-- (.*) -->", download("pca-figure-4.svg").read_text())
    assert {"on the images", "on synthetic data", "Fashion-MNIST"} <= set(labels)
    assert "frog at patch 1" in download("sparse-figure-5.svg").read_text()


def test_a_claim_has_its_answer_in_sight_and_its_notes_in_a_fold():
    def letters(text):
        return re.sub(r"[\W_]", "", text)

    for claim in json.loads((SITE / "claims.json").read_bytes()):
        box = soup(SITE / f"book/{claim['chapter']}.html").find(id=f"claim-{claim['id'].lower()}")
        box = box.find_parent("tbody") or box
        shown, _, folded = letters(box.text).partition(f"How{claim['id']}wasjudged")
        assert letters(claim["answer"]) in shown
        assert all(letters(note) in folded for note in claim["notes"])
        tones = (box.select_one(".verdict") or box)["class"]
        assert ("provisional" in tones) == (claim["seeds"] == 1)
        assert ("bad" in tones) == (claim["verdict"] == "not reproduced")


def in_sight(element):
    """A copy without what is folded away, and with each formula as one word."""
    element = copy.copy(element)
    for part in element.select("details > :not(summary), .math > *, script, style"):
        part.extract()
    for formula in element.select(".math"):
        formula.string = "x"
    return element


@pytest.mark.parametrize("name", REPRODUCING)
def test_an_experiment_opens_with_its_verdicts_and_then_its_figure(name):
    article = in_sight(soup(SITE / f"book/{name}.html").article)
    table, figure = article.table, article.select_one(".exhibit[id]")
    assert [cell.text for cell in table.select("th")] == ["The paper says", "We got", "Verdict"]
    assert figure["id"] in ANCHORS and figure["id"][-1] in article.h1.text
    assert len("".join(reversed(figure.find_all_previous(string=True))).split()) <= 400
    assert len(article.select("table")) <= 2


def test_the_guide_offers_the_package():
    guide = soup(SITE / "book/guide/install.html").article
    assert "REPOSITORY_ADDRESS" not in guide.text
    assert guide.select("a[href$='.whl']") or "git+https://" in guide.text


def test_the_front_page_tells_its_story_in_words_and_pictures():
    article = soup(SITE / "book/index.html").article
    assert len(re.findall(r"\b(?:[PS]T?|B)\d+\b", article.text)) <= 12
    assert 2 <= len(article.select("img")) <= 3


@pytest.mark.parametrize("name", notebooks.chapters(ROOT))
def test_a_chapter_offers_its_own_notebook(name):
    page = SITE / f"book/{name}.html"
    (link,) = soup(page).select(".offer a.download")
    assert (page.parent / link["href"]).read_bytes() == (ROOT / f"book/{name}.ipynb").read_bytes()


def test_the_numbers_of_a_figure_hold_what_its_reader_would_miss():
    bound = pd.read_csv(download("pca-error-bound.csv"))
    assert (bound.error > bound.printed).any()
    assert "guess from the total variance" in pd.read_csv(download("pca-figure-6.csv"))
    assert "best constant vector" in pd.read_csv(download("pca-figure-7.csv"))
    shown = pd.read_csv(download("sparse-lasso-summary.csv")).set_index("Method").Accuracy
    behind = pd.read_csv(download("sparse-lasso-accuracy.csv")).drop_duplicates("run")
    assert behind["lasso/accuracy"].mean() == pytest.approx(shown["lasso"])
    slider = soup(SITE / "book/pca/construction.html").find(id="pca-stream-slider")
    assert "the last frame" in slider.text


def test_a_page_shows_a_photograph_with_all_of_its_colours():
    shown, whole = SITE / "_images/sparse-figure-5.webp", download("sparse-figure-5.png")
    assert np.array_equal(*(Image.open(path).convert("RGB") for path in (shown, whole)))


def test_no_caption_speaks_of_rows_of_panels():
    for name in PAGES:
        for exhibit in soup(SITE / name).select(".exhibit:has(source)"):
            assert not re.search(r"row (per|for)", exhibit.text), exhibit["id"]


def test_the_map_of_statements_links_to_passages_that_name_them():
    for row in soup(SITE / "book/statements.html").select("tbody tr"):
        name, _, explained, _ = row.select("td")
        number = re.search(r"[A-Z]?\.?\d[.\d]*", name.text)[0]
        for link in explained.select("a"):
            url = urlsplit(link["href"])
            target = soup(SITE / "book" / url.path).find(id=url.fragment)
            passage = target.parent if target.name == "span" else target
            assert re.search(rf"\w {re.escape(number)}\b", passage.text), name.text


def test_a_search_finds_a_lemma_on_every_page_that_has_it(visit):
    page, _ = visit("search.html?q=Lemma+C.9")
    page.get_by_text("Search finished").wait_for()
    found = {urlsplit(a.get_attribute("href")).path for a in page.locator("ul.search a").all()}
    having = {name for name in PAGES if "Lemma C.9" in soup(SITE / name).article.text}
    assert len(having) > 2 and having <= found


@pytest.mark.parametrize("name", ["theme-switch-button", "primary-toggle", "secondary-toggle"])
def test_a_button_keeps_the_focus(visit, name):
    page, _ = visit("book/primer.html")
    (button := page.locator(f".{name}:visible")).press("Enter")
    if "toggle" in name:
        page.evaluate("() => new Promise(requestAnimationFrame)")
        page.keyboard.press("Escape")
    expect(button).to_be_focused()
    page.evaluate("localStorage.clear()")


@pytest.mark.parametrize(
    ("points", "why"),
    [
        ([[0.3, 0.1]] * 9, "coincide"),
        ([[x, y] for x in (-0.3, 0.1, 0.5) for y in (-0.4, 0, 0.4)], "tied"),
    ],
)
def test_the_live_model_gives_no_answer_where_there_is_none(visit, points, why):
    page, faults = visit("book/pca/real-tables.html")
    live = page.locator(".live-tied")
    at_first = live.locator("output").inner_text()
    live.evaluate("(root, points) => root.state.points.splice(0, 9, ...points)", points)
    live.get_by_label("Layer", exact=False).last.press("End")
    said = live.locator("output").inner_text()
    assert "no answer" in said and why in said and "°" not in said
    assert not live.locator("line, polyline").count()
    live.get_by_role("button", name="Reset").click()
    assert live.locator("output").inner_text() == at_first and not faults


def test_the_scoreboard_plots_each_claim_and_folds_its_details(visit):
    page, _ = visit("book/scoreboard.html")
    claims = json.loads((SITE / "claims.json").read_bytes())
    assert page.locator(".score:has(.gauge circle)").count() == sum(
        bool(c["estimate"]) for c in claims
    )
    assert len(set(page.locator(".score summary").all_inner_texts())) == len(claims)
    criterion = page.get_by_text("Criterion:").first
    assert not criterion.is_visible()
    page.locator(".score summary").first.click()
    assert criterion.is_visible()


def test_the_model_in_the_page_is_pythons_whatever_the_reader_does(visit):
    page, faults = visit("book/pca/real-tables.html")
    live, seen = page.locator(".live-tied"), []
    point = live.locator("circle[tabindex]").first

    def drag():
        point.scroll_into_view_if_needed()
        box, touch = point.bounding_box(), page.context.new_cdp_session(page)
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        for kind, shift in [
            ("touchStart", 0),
            ("touchMove", 30),
            ("touchMove", 60),
            ("touchEnd", 0),
        ]:
            points = [{"x": x + shift, "y": y - shift}] * (kind != "touchEnd")
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    ratio = live.get_by_label("Ratio")
    for act in (lambda: None, drag, lambda: point.press("ArrowLeft"), lambda: ratio.press("End")):
        act()
        seen.append(state := live.evaluate("root => root.state"))
        X = torch.tensor(state["points"], dtype=torch.float64)
        for passes in (1, 2, 3):
            expected = Solver(_learned().block, passes, 1)(X - X.mean(0))[0]
            assert abs(np.linalg.det([state["found"][4 * passes], expected])) < 1e-9
    assert len({str(state["points"]) for state in seen}) == 4
    values = torch.linalg.svdvals(X - X.mean(0))
    assert float(values[1] / values[0]) ** 2 == pytest.approx(0.99)
    live.get_by_label("Layer", exact=False).last.press("End")
    assert "After layer 12" in live.locator("output").inner_text() and not faults


def test_the_map_shows_the_trajectory_of_the_chosen_cell(visit):
    page, faults = visit("book/sparse/dynamics.html")
    live, classes = page.locator(".live-regimes"), pd.read_csv(download("sparse-regimes.csv"))
    first = classes.sort_values(["eta", "D"]).iloc[0]
    curves = []
    for act, (D, eta) in [
        (lambda: live.locator(".cell").first.tap(), (first["D"], first.eta)),
        (lambda: live.get_by_label("Groups D").press("End"), (classes["D"].max(), first.eta)),
        (lambda: live.get_by_label("Step size").press("End"), classes[["D", "eta"]].max()),
    ]:
        act()
        regime = classes[(classes["D"] == D) & (classes.eta == eta)].regime.mode()[0]
        assert live.locator("output").inner_text().startswith(f"D = {D:g}, η = {eta:g}: {regime}")
        curves.append(live.locator("polyline").last.get_attribute("points"))
    assert len(set(curves)) == 3 and not faults
    for cell in live.locator(".cell").all():
        cell.dispatch_event("click")
        points = live.locator("polyline").last.get_attribute("points").split()
        heights = [float(point.split(",")[1]) for point in points]
        assert max(heights) - min(heights) > 10, live.locator("output").inner_text()
    page.emulate_media(media="print")
    still = page.locator("#sparse-regimes img").is_visible() and not live.is_visible()
    page.emulate_media(media="screen")
    assert still


def test_the_pdf_has_every_page_where_its_contents_say():
    if not (SITE / "tfpaper.pdf").exists():
        pytest.skip("needs `tfpaper build --pdf`")
    book = PdfReader(SITE / "tfpaper.pdf")
    entries = re.findall(r"^(.+?) ?(\d+)$", book.pages[0].extract_text(), re.M)
    assert len(entries) == len(PAGES) - 1
    for title, number in entries:
        text = book.pages[int(number) - 1].extract_text()
        assert "".join(title.split()) in "".join(text.split()) and "\\(" not in text
    whole = "".join("".join(page.extract_text() for page in book.pages).split())
    assert "Thebestshiftliesmidway" in whole and "against_bounds" not in whole  # which is folded
    assert sum(len(page.images) for page in book.pages) >= len(
        list(SITE.glob("_downloads/*/*.png"))
    )


def test_there_is_one_search_box():
    assert len(soup(SITE / "book/primer.html").select(".search-button-field")) == 1


def test_search_finds_the_power_method(visit):
    page, _ = visit("search.html?q=power+method")
    assert "power-method" in page.locator("ul.search a").first.get_attribute("href")


@pytest.mark.parametrize("anchor", ANCHORS)
def test_each_figure_and_table_of_the_papers_is_in_the_book_and_in_the_gallery(anchor):
    assert sum(bool(soup(SITE / name).find(id=anchor)) for name in PAGES) == 1
    link = soup(SITE / "book/figures.html").select_one(f"article a[href$='#{anchor}']")
    entry = link.find_parent("section")
    assert entry.select(".exhibit table" if "table" in anchor else f"img[src$='{anchor}.webp']")
    assert entry.select(".verdict") or "no verdict" in entry.text


def test_the_built_verdicts_are_the_published_ones():
    built, published = (
        {claim["id"]: claim for claim in json.loads(path.read_bytes())}
        for path in (SITE / "claims.json", ROOT / "book/records/claims.json")
    )
    assert built.keys() == published.keys()
    for name, claim in built.items():
        for field in ("verdict", "criterion", "notes", "seeds"):
            assert claim[field] == published[name][field], name
        for label, value in claim["measured"].items():  # live runs differ with the processor
            assert value == pytest.approx(published[name]["measured"][label], rel=0.02, abs=1e-6), (
                name
            )
    for series, last in (("S", 11), ("P", 16), ("ST", 8), ("PT", 8), ("B", 10)):
        assert {f"{series}{number}" for number in range(1, last + 1)} <= set(built)
