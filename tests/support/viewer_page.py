"""The viewer's page, as a person works it. Every step waits for a condition."""

from selenium.common import StaleElementReferenceException, TimeoutException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.expected_conditions import alert_is_present
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

PATIENCE_SECONDS = 60
# Whether the middle of an element's top and bottom edges can be seen: not scrolled away, and not covered.
IS_IN_SIGHT = """
    const element = document.querySelector(arguments[0]);
    if (!element) return false;
    const { left, width, top, bottom } = element.getBoundingClientRect();
    return [top + 2, bottom - 2].every((y) => element.contains(document.elementFromPoint(left + width / 2, y)));
"""
# A driver can't return a lone surrogate, which stands for a byte of a file name that isn't UTF-8.
TEXTS = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent.trim().toWellFormed())"
RECORD_ERRORS = """
    window.errors = [];
    for (const name of ["error", "unhandledrejection", "securitypolicyviolation"]) {
        addEventListener(name, (event) => errors.push(`${name}: ${event.message ?? event.reason ?? event.blockedURI}`));
    }
"""


class Page:
    def __init__(self, browser, address):
        self.browser, self.address = browser, address

    def load(self):
        self.browser.get(self.address)
        self._start()

    def reload(self):
        assert self.errors() == []
        self.browser.refresh()
        self._start()

    def leave(self):
        self.run("sessionStorage.clear()")
        self.browser.get("about:blank")

    def _start(self):
        self.run(RECORD_ERRORS)
        self.until(lambda: self.texts("[data-list=doubts] .badge"))

    def run(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def errors(self):
        return self.run("return window.errors")

    def until(self, condition):
        wait = WebDriverWait(self.browser, PATIENCE_SECONDS, 0.1, [StaleElementReferenceException])
        return wait.until(lambda _: condition())

    # Looking.

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def __getitem__(self, selector):
        """Wait for the first match that is displayed."""
        script = "return [...document.querySelectorAll(arguments[0])].find((each) => each.checkVisibility())"
        return self.until(lambda: self.run(script, selector))

    def texts(self, selector):
        return self.run(TEXTS, selector)

    def shows(self, selector, *texts):
        """Wait until the first matches read so."""
        try:
            self.until(lambda: tuple(self.texts(selector)[: len(texts)]) == texts)
        except TimeoutException:
            assert tuple(self.texts(selector)[: len(texts)]) == texts

    def says(self, selector, words):
        """Wait until a match that is in sight has these words."""
        self.until(lambda: any(words in text for text in self.texts(selector)) and self.is_in_sight(selector))

    def lacks(self, selector):
        self.until(lambda: not self.all(selector))

    def is_in_sight(self, selector):
        return self.run(IS_IN_SIGHT, selector)

    def value(self, selector):
        return self[selector].get_property("value")

    def video(self, name):
        return self.run("return document.querySelector('video')?.[arguments[0]]", name)

    # Acting.

    def click(self, selector):
        self[selector].click()

    def click_text(self, selector, text):
        script = "return [...document.querySelectorAll(arguments[0])].find((each) => each.textContent == arguments[1])"
        self.until(lambda: self.run(script, selector, text)).click()

    def double_click(self, selector):
        """Click twice, slowly enough for a quick save to end in between."""
        self.mouse().click(self[selector]).pause(0.2).click().perform()

    def drag(self, selector, start, end):
        """Drag between two points, which are given in shares of an element's width and height."""
        self._pointed_at(selector, end, self._pointed_at(selector, start).click_and_hold()).release().perform()

    def click_at(self, selector, point):
        self._pointed_at(selector, point).click().perform()

    def _pointed_at(self, selector, point, mouse=None):
        element = self[selector]
        x, y = ((share - 0.5) * element.size[side] for share, side in zip(point, ("width", "height"), strict=True))
        return (mouse or self.mouse()).move_to_element_with_offset(element, round(x), round(y))

    def mouse(self):
        return ActionChains(self.browser, duration=0)

    def type(self, selector, *keys):
        """Type in a field, in place of what it holds."""
        field = self[selector]
        self.run("arguments[0].focus(); arguments[0].select()", field)
        self.press(*keys)

    def select(self, selector, text):
        Select(self[selector]).select_by_visible_text(text)

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def answer(self, is_yes):
        """Wait for the browser's question, and answer it."""
        question = self.until(lambda: alert_is_present()(self.browser))
        if is_yes:
            question.accept()
        else:
            question.dismiss()

    def done(self, notice):
        """Wait until a save has ended, and the status bar says so."""
        self.says(".notice", notice)

    def search(self, query):
        self.type("#query", query, Keys.ENTER)

    def open(self, name):
        """Open a video from the list, and wait until it can play."""
        self.click_text(".item .name", name)
        self.shows(".title-bar h2", name)
        self.until_playable()

    def until_playable(self):
        self.until(lambda: (self.video("readyState") or 0) > 1 and not self.video("seeking"))

    def pause_at(self, seconds):
        self.run(
            "const video = document.querySelector('video'); video.pause(); video.currentTime = arguments[0]", seconds
        )
        self.until_playable()

    def show_list(self):
        """Close the video, if the screen is too small to show the list beside it."""
        if not self.all(".browse")[0].is_displayed():
            self.click(".title-bar .close")

    def show_details(self):
        toggle = self.until(lambda: self.all(".details-toggle"))[0]
        if toggle.is_displayed() and toggle.get_attribute("aria-pressed") == "false":
            toggle.click()
