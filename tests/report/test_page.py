import base64
import io
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from PIL import Image

from keras_poe.report.page import render
from tests.report.simulated import GRADES, bare_evidence, bare_target, full_evidence, full_target

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


class Page(HTMLParser):
    def __init__(self, evidence):
        super().__init__()
        self.tags, self.text = [], ""
        html = render(evidence)
        self.size = len(html.encode("utf-8"))
        self.feed(html)
        self.sections = [attributes["id"] for attributes in self.find("section")]
        images = [(x["alt"], base64.b64decode(x["src"].split(",")[1])) for x in self.find("img")]
        self.photos = [(alt, data) for alt, data in images if not alt.startswith("Plot of ")]
        self.plots = {
            alt.removeprefix("Plot of "): [
                element.text for element in ElementTree.fromstring(data).findall(".//{*}text")
            ]
            for alt, data in images
            if alt.startswith("Plot of ")
        }

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def find(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


@pytest.fixture(scope="module")
def page():
    targets = {
        "yaw": full_target(200, np.linspace(-57, 57, 20), unit="degrees", continuous=True),
        "rust": full_target(200, range(5), seed=1, level_names=GRADES),
    }
    return Page(full_evidence(targets, rendered=True, joint_metrics={"angular_error": 4.312}))


def test_every_section_is_there_and_in_the_contents(page):
    assert " ".join(page.sections) == (
        "metrics groups training errors uncertainty intervals blur embeddings thresholds images "
        "settings"
    )
    assert [link["href"] for link in page.find("a")] == [f"#{name}" for name in page.sections]
    assert len(page.plots) == page.text.count("How to read it.") == 24
    for fact in ("This data is rendered", "4.31 degrees", "Violated triplets: 18.3%"):
        assert fact in page.text


def test_the_page_is_self_contained(page):
    assert not page.find("script") + page.find("link")
    assert all(image["src"].startswith("data:image/") for image in page.find("img"))
    assert "url(" not in page.text


def test_plots_have_units_and_names(page):
    assert "Predicted yaw (degrees)" in page.plots["yaw: predicted against true"]
    assert "Mean absolute error (grades)" in page.plots["rust: risk against coverage"]
    assert set(GRADES) <= set(page.plots["rust: confusion matrix"])


def test_names_stay_text():
    name, markup = r"_$\oops$<i>", '"><script>x</script>'
    grades = ["$5 to $10", "<b>&amp;", "轻度", r"a\$b$", "bell\a"]
    evidence = full_evidence(
        {name: full_target(8, range(5), level_names=grades, unit="$^$")},
        title=markup,
        names=[f"{markup}\udcff"] * 8,
        notes=[markup],
        settings={markup: "{{ 7 * 7 }}"},
    )
    page = Page(evidence)
    assert not page.find("script") + page.find("i")
    assert "{{ 7 * 7 }}" in page.text
    assert page.photos[0][0] == f"{markup}?"
    assert {*grades[:4], f"True {name}"} <= set(page.plots[f"{name}: confusion matrix"])
    assert "Mean absolute error ($^$)" in page.plots[f"{name}: error by label"]
    assert f"{name}_loss" in [label.strip() for label in page.plots["Training loss"]]


def test_images_are_the_surest_least_sure_and_most_wrong():
    evidence = bare_evidence({"y": bare_target([0, 0, 0, 0], [1, 0, 3, 0], [3, 1, 2, 4])})
    page = Page(evidence)
    order = [1, 2, 3, 0, 2, 0]
    assert [name for name, _ in page.photos] == [evidence.names[index] for index in order]
    assert [Image.open(io.BytesIO(data)).getpixel((0, 0))[0] for _, data in page.photos] == order


def test_a_plain_uncalibrated_model_with_constant_outputs():
    target = bare_target([-2, 1, 1, 9], [1] * 4, [0] * 4, max_std=-1.0, coverage=0.9)
    evidence = bare_evidence(
        {"y": target}, embeddings=np.ones((6, 3)), embedding_indices=np.arange(6) % 4
    )
    with matplotlib.rc_context({"text.usetex": True}):
        page = Page(evidence)
    for fact in ("not calibrated", "accepts nothing", "nothing to rank", "no t-SNE map"):
        assert fact in page.text
    for claim in ("interval:", "90%", "rendered", "POE"):
        assert claim not in page.text
    assert not {"blur", "settings"} & set(page.sections)
    assert "no threshold logits" in page.text
    assert {"below 0", "above 4"} <= set(page.plots["y: confusion matrix"])


def test_one_example_of_two_levels():
    page = Page(full_evidence({"y": full_target(1, range(2))}))
    assert "1 example." in page.text
    assert "one threshold" in page.text


def test_a_diverged_model_is_reported():
    history = [{"epoch": 1, "loss": np.nan, "y_loss": np.inf, "val_y_mae": np.nan}]
    page = Page(bare_evidence({"y": bare_target([0], [np.nan], [np.nan])}, history=history))
    assert "some predictions are not numbers" in page.text
    assert page.sections == ["metrics", "training"]


def test_broken_promises_are_said():
    ones = np.ones(40)
    target = bare_target(
        np.repeat([3, 1], 20),
        ones,
        np.arange(40),
        lower=ones,
        upper=ones,
        coverage=0.9,
        max_std=9.0,
        tolerable_error=0.5,
    )
    page = Page(bare_evidence({"y": target}))
    for fact in ("hold 50% of the labels. That is further", "no reason to trust", "than tolerable"):
        assert fact in page.text


def test_a_large_split_makes_a_small_page():
    reads = []

    def read_images(indices):
        reads.append(len(indices))
        return np.random.default_rng(0).integers(0, 256, (len(indices), 300, 400, 3), "uint8")

    targets = {"age": full_target(50_000, range(120), unit="years")}
    page = Page(full_evidence(targets, embedded=1000, read_images=read_images))
    assert page.size < 2_000_000
    assert len(reads) == 1 and reads[0] <= 18
