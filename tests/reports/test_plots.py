import re
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import pytest
from support.runs import hostile_run, make_case, make_run, make_suite

from pytest_verdict.core.errors import InputError
from pytest_verdict.reports.plots import plot_run, plot_trend

PNG = b"\x89PNG\r\n\x1a\n"


def test_a_run_is_drawn_with_its_figures():
    image = plot_run(make_run(make_suite([1, 1, 0.5, 0.5])), format="svg").decode()
    assert "faithfulness in support.eval.yaml" in image
    assert "0.75 [" in image
    assert "2 of 4 passed" in image


@pytest.mark.slow
def test_text_is_never_maths_whatever_the_users_settings():
    text = r"_$\frac{$ 語"
    run = make_run(make_suite([make_case("c", 1, metric=text)], name=text, generator=text))
    with matplotlib.rc_context({"text.usetex": True}):
        assert plot_trend([run], text, format="svg").decode().count(text) == 3
        assert plot_run(hostile_run()).startswith(PNG)
        assert matplotlib.rcParams["text.usetex"]


@pytest.mark.slow
def test_a_character_that_the_usual_font_lacks_comes_from_another():
    def other_fonts(name):
        image = plot_run(make_run(make_suite([1], name=name)), format="pdf")
        fonts = re.findall(rb"/BaseFont\s+/(\S+)", image)
        return [font for font in fonts if not re.search(rb"DejaVuSans|LastResort", font)]

    # matplotlib ships STIX, which has this one, so the test needs no font of the system's.
    assert other_fonts("の")
    assert not other_fonts("\U0010ff00")


@pytest.mark.slow
def test_threads_get_the_same_image():
    run = make_run(make_suite([1, 0.5]))
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(plot_run, [run] * 3))) == 1


def test_nothing_to_draw_is_an_error_that_helps():
    run = make_run(make_suite([1]))
    with pytest.raises(InputError, match="Did you mean 'faithfulness'"):
        plot_trend([run], "faithfullness")
    with pytest.raises(InputError, match="Did you mean 'faithfulness'"):
        plot_run(run, "faithfullness")
    with pytest.raises(InputError, match="no whole run"):
        plot_trend([], "faithfulness")
    with pytest.raises(InputError, match="no scores"):
        plot_run(make_run())
