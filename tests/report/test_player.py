"""report.html in each browser that is installed, judged by what comes out of the loudspeaker."""

import time

import browsers
import pytest
import soundfile
from loudspeakers import sound_server
from made_up import RATE, lane_and_time, report, sweep
from mixtures import scene
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

import unmingle
from unmingle import Talker
from unmingle.report import sound

HOSTILE = "<img src=x onerror=alert(1)>&amp;{{7}}$_$"
TALKERS = [Talker([(2, 12), (30, 42)], name="Al"), Talker([(20, 33), (48, 58)], name="Zoë #2 100%")]


def sweeps(folder):
    inputs = [{"file": f"phone {n}.m4a", "start": n, "ppm": n} for n in range(2)]
    return report(folder, [sweep(lane, 60) for lane in (1, 2, 3, 0)], TALKERS, inputs=inputs)


@pytest.fixture(scope="module")
def sent(tmp_path_factory):
    """A page far from its tracks."""
    return sweeps(tmp_path_factory.mktemp("a")).rename(tmp_path_factory.mktemp("b") / "sent.html")


@pytest.fixture(scope="module")
def separated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("separated")
    guide = {HOSTILE: [(0, 4)], "</script>_李\x01" + "W" * 60: [(0, 4)]}
    soundfile.write(path := folder / f"{HOSTILE}.wav", scene(2, 3, 4).mixture.T, RATE)
    unmingle.separate_file(
        path, output=folder / "out", array="ring:3:0.06", guide=guide, report=True
    )
    return folder / "out/report.html"


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    with sound_server(tmp_path_factory.mktemp("room"), 48000) as environment:
        yield environment


@pytest.fixture(scope="module", params=["chromium", "firefox", "webkit"])
def browser(request, room):
    with browsers.started(getattr(browsers, request.param), room) as started:
        yield started


class Visitor:
    def __init__(self, browser, room):
        self.browser, self.room, self.js = browser, room, browser.execute_script

    def open(self, path):
        self.browser.get(path.as_uri())
        self.js("window.errors = []; window.onerror = message => window.errors.push(message)")

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def values(self, selector, key):
        return [each.get_property(key) for each in self.all(selector)]

    def text(self, selector):
        return [" ".join(each.split()) for each in self.values(selector, "textContent")]

    def click(self, selector, number=0):
        self.all(selector)[number].click()

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def until(self, condition):
        return WebDriverWait(self.browser, 15, 0.02).until(lambda _: condition())

    def hears(self, lane, start, since):
        """The lane plays from `start`, having begun no sooner than `since` by the clock."""

        def right():
            played = browsers.listen(self.room)
            heard, moment = lane_and_time(played)
            timely = start - 0.2 <= moment <= start + time.monotonic() - since
            # The pitch of a tone that starts or breaks off is uncertain.
            unbroken = played.reshape(-1, 100).std(axis=1).min() > 0.4
            return unbroken and heard == lane and timely and moment

        return self.until(right)

    def hears_nothing(self):
        self.until(lambda: browsers.listen(self.room).std() < 1e-3)


@pytest.fixture
def visitor(browser, room):
    yield (visitor := Visitor(browser, room))
    errors = visitor.js("return window.errors")
    browser.get("about:blank")
    assert errors == []


def test_a_turn_plays_when_clicked_and_tracks_switch_at_the_same_moment(visitor, sent):
    visitor.open(sent)
    began = time.monotonic()
    visitor.click(".turn", 2)
    moment = visitor.hears(2, 20, began)
    for lane in 0, 3, 1:
        visitor.click(".track", lane)
        later = visitor.hears(lane, 20, began)
        assert later > moment - 0.2
        moment = later
    assert visitor.values(".track", "ariaPressed") == ["false", "true", "false", "false"]
    visitor.click("#play")
    visitor.hears_nothing()
    began = time.monotonic()
    visitor.click(".lane img", 3)  # in its middle
    visitor.hears(3, 30, began)
    began = time.monotonic()
    visitor.click("#people button")
    visitor.hears(1, 2, began)
    began = time.monotonic()
    visitor.click("#overlaps button")
    visitor.hears(0, 30, began)


def test_keys_play_and_choose_tracks_and_turns(visitor, sent):
    def state():
        return visitor.text("#hearing, #clock, #play")

    visitor.open(sent)
    visitor.press(Keys.TAB)
    assert visitor.browser.switch_to.active_element == visitor.all("#people button")[0]
    visitor.press("nn")
    assert state() == ["Play", "mixture", "0:20"]
    visitor.press("2n", Keys.RIGHT, Keys.RIGHT, Keys.LEFT)
    assert state() == ["Play", "Zoë #2 100%", "0:53"]
    visitor.press("ppr")
    assert state() == ["Play", "rest", "0:20"]
    began = time.monotonic()
    visitor.press(Keys.SPACE, "1212rt")  # faster than a sound can start
    visitor.hears(0, 20, began)
    visitor.press(Keys.SPACE)
    visitor.hears_nothing()
    began = time.monotonic()
    visitor.press("1o")
    visitor.hears(1, 30, began)
    visitor.press(Keys.SPACE, "2n", Keys.RIGHT, Keys.RIGHT, Keys.SPACE)
    visitor.until(lambda: state()[::2] == ["Play", "1:00"])
    began = time.monotonic()
    visitor.press(Keys.SPACE)
    visitor.hears(2, 0, began)


def test_a_zoomed_view_follows_the_cursor_until_it_is_scrolled_away(visitor, sent):
    visitor.open(sent)
    visitor.press("====", Keys.SPACE)
    scroller, player = visitor.all("#scroller, audio")
    visitor.until(lambda: scroller.get_property("scrollLeft") > 0)
    visitor.js("arguments[0].scrollLeft = 15000", scroller)
    moment = player.get_property("currentTime")
    visitor.until(lambda: player.get_property("currentTime") > moment + 0.6)
    assert scroller.get_property("scrollLeft") == 15000
    visitor.press(Keys.SPACE, "n")
    across = visitor.values("#cursor", "offsetLeft")[0] - scroller.get_property("scrollLeft")
    assert 0 < across < scroller.get_property("clientWidth")


def test_sound_too_long_for_the_page_is_played_from_the_folder(visitor, tmp_path, monkeypatch):
    monkeypatch.setattr(sound, "_MOST", 0)
    visitor.open(path := sweeps(tmp_path / "out"))
    assert "keep the page in the folder" in visitor.text(".note")[0]
    began = time.monotonic()
    visitor.click(".turn", 3)
    visitor.until(lambda: browsers.listen(visitor.room).std() > 1e-3)
    lane, moment = lane_and_time(browsers.listen(visitor.room))
    assert (lane, 48 <= moment <= 48 + time.monotonic() - began) == (2, True)
    assert not visitor.all("#failure")[0].is_displayed()
    visitor.open(path.rename(tmp_path / "alone.html"))
    visitor.click("#play")
    visitor.until(visitor.all("#failure")[0].is_displayed)


def test_names_stay_text_and_the_evidence_is_folded(visitor, separated):
    visitor.open(separated)
    assert visitor.text("h1, .track")[:3] == [f"{HOSTILE}.wav", "mixture", HOSTILE]
    assert not visitor.all("#evidence img")[0].is_displayed()


@pytest.mark.parametrize(("page", "pictures"), [("separated", 7), ("sent", 4)])
def test_a_phone_shows_pictures_at_full_width(visitor, request, page, pictures):
    path = request.getfixturevalue(page)
    # No desktop window is as narrow as a phone, but a frame can be.
    phone = path.with_name("phone.html")
    phone.write_text(f'<iframe src="{path.name}" width="390" height="800"></iframe>')
    visitor.open(phone)
    visitor.browser.switch_to.frame(0)
    visitor.js("document.querySelectorAll('details').forEach(each => each.open = true)")
    drawn, shown = visitor.values("img", "naturalWidth"), visitor.values("img", "clientWidth")
    widths = visitor.values("html", "scrollWidth"), visitor.values("html", "clientWidth")
    visitor.browser.switch_to.default_content()
    assert (len(drawn), min(drawn) > 0, min(shown) > 320) == (pictures, True, True)
    assert widths[0] == widths[1]
