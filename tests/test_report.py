"""`hgn info --report`: the page, its figures, and bad input."""

import errno
import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path

import fsspec
import msgspec
import pyarrow as pa
import pytest

import hograspnet_io
from hgn_converters import convert
from hgn_schemas.fields import FIELDS
from hograspnet_io.report import measure_agreement, write_report
from hograspnet_io.workers import Workers
from support import dexycb_files as dexycb
from support import source_zips as source
from support import toy_dataset as toy
from support.command import hgn

MARKUP = "<i id=planted>$\\frac{$ & {{ 7 * 7 }}"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self._text = [], []
        self.feed(Path(path).read_text(encoding="utf-8"))
        self.text = " ".join("".join(self._text).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self._text.append(data)

    def pictures(self):
        return Counter(found["alt"] for tag, found in self.tags if tag == "img")


def report(store, file, *options):
    result = hgn("info", store, "--report", file, "--json", "--workers", 1, *options)
    assert result.code == 0, result.err
    return json.loads(result.out, parse_constant=pytest.fail)["report"], Page(file)


@pytest.fixture(scope="module")
def page_file(tmp_path_factory):
    return tmp_path_factory.mktemp("report") / "report.html"


@pytest.fixture(scope="module")
def reported(store, page_file):
    return report(store, page_file, "--check", 40, "--seed", 3)


def test_the_page_and_json_agree_with_the_sources(reported, capture):
    figures, page = reported
    rows = list(map(source.facts, source.source_keys(capture)))
    assert figures["balance"]["Cameras"] == Counter(row["camera"] for row in rows)
    grasps = {int(name.split()[0]): n for name, n in figures["balance"]["Grasps"].items()}
    assert grasps == Counter(row["grasp_id"] for row in rows)
    assert f"A sample was checked: 40 of the {len(rows)} rows" in page.text
    assert "This store is synthetic" in page.text
    table = pa.table(figures["agreement"]).sort_by([("error_mm", "descending")])
    assert Counter(table["body"].to_pylist()) == {"hand": 40, "object": 40}
    worst = table.to_pylist()[0]
    after = page.text.partition(f"1. {worst['body'].capitalize()}, {worst['error_mm']:.0f} mm")[2]
    assert after.partition("misfit ")[2].startswith(worst["key"])


def test_python_on_a_url_gives_the_figures_of_the_command(reported, store, tmp_path):
    memory = fsspec.filesystem("memory")
    memory.put(str(store), "/reported", recursive=True)
    try:
        remote = hograspnet_io.open("memory://reported").select("key")
        findings = write_report(remote, tmp_path / "report.html", 40, seed=3)
    finally:
        memory.rm("/reported", recursive=True)
    assert findings.agreement.to_pydict() == reported[0]["agreement"]


def test_a_view_is_checked_alike_on_workers(store):
    view = hograspnet_io.open(store)[:36]
    with Workers(2) as workers:
        table = measure_agreement(view, None, workers=workers)
    assert table["key"].unique().to_pylist() == view.frames["key"].to_pylist()
    assert table[-4:].equals(measure_agreement(view[-2:]))


def test_subjects_that_lack_images_are_named(capture, tmp_path):
    labels = source.archives(capture, 1, 2) + source.archives(capture, 10, 2)
    convert(labels, tmp_path / "store", workers=1)
    figures, page = report(tmp_path / "store", tmp_path / "labels.html")
    assert (figures["rows_checked"], figures["lenses"]) == (0, [])
    assert "The store has no rgb, depth, hand_mask, object_mask at all" in page.text
    assert page.pictures() == {"labels": 12}

    convert(source.archives(capture, 10, 3), tmp_path / "store", workers=1)
    figures, page = report(tmp_path / "store", tmp_path / "masks.html", "--check", "all")
    rows = Counter(source.facts(key)["subject"] for key in source.source_keys(capture))
    gap = {"fields": ["hand_mask", "object_mask"], "rows": rows["S01"]}
    assert gap | {"parts": {"S01": rows["S01"]}} in figures["missing"]
    assert figures["rows_checked"] == rows["S10"]
    assert set(figures["agreement"]["along_mm"]) == {None}
    assert "errors along that line went unseen" in page.text


def test_unlabelled_rows_are_missing_and_not_wrong(tmp_path):
    take = dexycb.Take(frames=3, unlabelled=(0,))
    folder = dexycb.write_folder(tmp_path / "in", take.files() | dexycb.calibration_files())
    convert(folder, tmp_path / "store", workers=1)
    figures, page = report(tmp_path / "store", tmp_path / "report.html")
    assert {key[-1] for key in figures["agreement"]["key"]} == {"1", "2"}
    (gap,) = (gap for gap in figures["missing"] if "hand_valid" in gap["fields"])
    assert "joints_3d" in gap["fields"]
    assert gap["parts"] == {take.subject: 2}
    assert "Licence: CC-BY-NC-4.0" in page.text


def test_a_stores_text_stays_text(tmp_path, monkeypatch):
    info = msgspec.structs.replace(toy.Toy().describe(), title=MARKUP, licence=MARKUP)
    annotation = toy.annotation
    monkeypatch.setattr(toy.Toy, "describe", lambda *_: info)
    monkeypatch.setattr(toy, "annotation", lambda key: annotation(key) | {"camera": MARKUP})
    monkeypatch.setattr(toy.Toy, "label_fields", (*toy.Toy.label_fields, FIELDS["camera"]))
    store = toy.make_store(tmp_path / "<u>store")
    figures, page = report(store, tmp_path / "report.html")
    assert Counter(figures["agreement"]["slot"]) == {0: 10, 1: 2}
    assert f"Cameras (1) {MARKUP}12" in page.text
    assert f"Licence: {MARKUP}" in page.text
    assert not [tag for tag, found in page.tags if tag == "u" or found.get("id") == "planted"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--report", "."], "this is a folder"),
        (["--report", "manifest.json"], "ends in .html"),
        (["--report", "absent/report.html"], "its folder does not exist"),
        (["--report", "memory://report.html"], "cannot write to a URL"),
        (["--report", "report.html", "--check", "0"], "1 or more"),
        (["--report", "report.html", "--check", "most"], "1 or more"),
        (["--check", "all"], "Add --report"),
    ],
)
def test_bad_input_gets_one_line(arguments, expected, store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = hgn("info", store, "--workers", 1, *arguments)
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert expected in result.err
    assert not list(tmp_path.iterdir())


def test_a_full_disk_leaves_the_old_page(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    store, file = toy.make_store(tmp_path / "store", images=False), tmp_path / "report.html"
    file.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    assert f"{file}: No space left" in hgn("info", store, "--report", file, "--workers", 1).err
    assert (file.read_text(), set(tmp_path.iterdir())) == ("old", {store, file})


def test_plain_info_imports_nothing_of_the_report(store):
    script = (
        "import sys; from hograspnet_io.cli.info import info; info(sys.argv[1]);"
        "assert not {'hograspnet_io.report', 'matplotlib', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, store], check=True, capture_output=True)


@pytest.fixture
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not (chromium and (driver := shutil.which("chromedriver"))):
        pytest.skip("chromium and chromedriver are not both on PATH")
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    unwanted = ("gpu", "quic", "background-networking", "component-update", "sync")
    flags = ["headless", "no-first-run", *(f"disable-{name}" for name in unwanted)]
    for flag in flags + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as running:
        yield running


def test_in_a_browser_it_fits_the_screen_and_fetches_nothing(browser, reported, page_file):
    for width in (1280, 360):
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.get(page_file.as_uri())
        browser.find_element("css selector", "#agreement summary").click()
        assert browser.find_element("css selector", "#agreement td").is_displayed()
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
        shown = browser.execute_script("return [...document.images].filter(i => i.naturalWidth)")
        assert len(shown) == reported[1].pictures().total() > 40
    events = (json.loads(entry["message"])["message"] for entry in browser.get_log("performance"))
    sent = [e["params"] for e in events if e["method"] == "Network.requestWillBeSent"]
    urls = {each["request"]["url"] for each in sent if each["documentURL"] == page_file.as_uri()}
    assert {url for url in urls if not url.startswith("data:")} == {page_file.as_uri()}
    assert browser.get_log("browser") == []
