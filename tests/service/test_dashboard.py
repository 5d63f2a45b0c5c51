"""What a running service shows about itself."""

import os
import random
import re
import subprocess
import time
from pathlib import Path

import pytest
from service.harness import GREEDY, KEY, Server, rank_request, until
from service.world import World

from feint import Bandit
from feint.explorers import DEFAULT
from feint.service import changes
from feint.store.clock import DAY
from feint.store.events import Signal
from feint.store.ledger import Ledger

MARKUP = "<img src=x onerror=\"document.title='run'\"></td><script>alert(1)</script>"
# Whatever runs off the screen, has text too small to read, or overlaps its neighbour on an axis.
ILLEGIBLE = """() => [...document.body.querySelectorAll("*:not(svg *)")].filter(element => {
    const box = element.getBoundingClientRect(), next = element.nextElementSibling;
    return box.left < 0 || box.right > innerWidth || element.scrollWidth > element.clientWidth + 1
        && element.clientWidth || parseFloat(getComputedStyle(element).fontSize) < 12
        || element.matches(".ticks i") && next && box.right > next.getBoundingClientRect().left;
}).map(element => element.outerHTML.slice(0, 100))"""


@pytest.fixture
def open_page(browser, request):
    """Open a loop's page, and check it at both widths. Pictures go to FEINT_SCREENSHOTS."""

    def opened(loop, key=KEY):
        page = browser.new_page(http_credentials={"username": "anyone", "password": key})
        request.addfinalizer(page.close)
        page.goto(loop.url + loop.root)
        for width in (1280, 390):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(ILLEGIBLE) == []
            if folder := os.environ.get("FEINT_SCREENSHOTS"):
                page.screenshot(
                    path=Path(folder, f"{request.node.name}-{width}.png"), full_page=True
                )
        return page

    return opened


def text(page, selector="body"):
    return " ".join(page.inner_text(selector).split())


def test_the_figures_are_true_and_names_stay_text(loop, open_page):
    loop.configure(explorationPercentage=1)
    draw, shown, earned = random.Random(0), [], 0
    for _ in range(200):
        answer = loop.rank("baseline", MARKUP)
        shown.append(answer["rewardActionId"] == MARKUP)
        reward = int(shown[-1] and draw.random() < 0.8)
        loop.reward(answer["eventId"], reward)
        earned += reward
    loop.rank("baseline")

    page = open_page(loop)
    assert text(page, "#winner").startswith(f"{MARKUP} is winning now")
    assert text(page, "#shares tr:nth-child(2)").startswith(f"{MARKUP} {sum(shown[-99:])}%")
    assert page.locator("img, script, iframe, [src]").count() == 0
    assert "Decisions 201 Learned 200 Waiting 1 Late rewards 0" in text(page)
    assert text(page, "#mean") == f"{earned / 200:.4g}"
    # The baseline earns nothing, so the lift is all that was earned.
    lift = re.search(
        r"earns more .*: (\S+) reward .* (\S+) to (\S+), from 200 ", text(page, "#lift")
    )
    value, low, high = map(float, lift.groups())
    assert value == pytest.approx(earned / 200, abs=0.006)
    assert 0 < low < value < high < 0.7


def test_costs_count_against_the_winner_unless_they_have_a_budget(loop, open_page):
    loop.configure(explorationPercentage=1, costs={"cheap": 0.1, "dear": 0.9})
    shown = []
    for _ in range(60):
        answer = loop.rank("cheap", "dear")
        shown.append(answer["rewardActionId"])
        loop.reward(answer["eventId"], 1 if shown[-1] == "dear" else 0.8)
    page = open_page(loop)
    assert text(page, "#winner").startswith("cheap is winning now: it earns 0.7")
    assert f"cost {0.1 + 0.8 * shown.count('dear') / 60:.4g} a showing." in text(page, "#cost")
    loop.configure(budget=0.5)
    page.reload()
    assert text(page, "#winner").startswith("dear is winning now: it earns 1.0")
    assert "against a budget of 0.5" in text(page, "#cost")


def test_days_of_data_with_a_new_winner_and_stopped_traffic(new_store, open_page, monkeypatch):
    store, draw = new_store(), random.Random(0)
    with Ledger(store) as ledger, monkeypatch.context() as patch:
        world = World(ledger, store, patch, DEFAULT, date=time.time_ns() // 1000 - 5 * DAY)
        world.configure(explorationPercentage=0.3)
        for hour in range(96):
            if hour % 2:
                world.bandit = world.model()
                world.bandit.min_exploration = 0.3
            rates = {"coat": 0.6, "cap": 0.2, "scarf": 0.1} if hour < 80 else {"cap": 0.5}
            request = rank_request("scarf", "coat", "cap")
            events = [world.event(request) for _ in range(20 + hour % 24 * 2)]
            clicked = [e for e in events if draw.random() < rates.get(e.draws[0].shown, 0)]
            ledger.append(events, [Signal(event.loop, event.id, 1.0) for event in clicked])
            world.wait(DAY // 24)
            if hour == 40:
                changes.replace_model(ledger, world.loop, None, "reset")
    with Server(store) as server:
        page = open_page(server)
    assert text(page, "#winner").startswith("cap is winning now")
    assert "The last decision was 25 hours ago" in text(page, "#winner")
    assert re.search(r"coat \d+% 0\.[01]", text(page, "#shares"))
    assert "The last 3 hours No decisions in this time. The last 5 days" in text(page)
    assert re.search(r"About .* the rewards (of \w+ )?changed", text(page))
    change = page.locator("path.change").last.evaluate("mark => mark.getBBox().x")
    assert 60 < change < 80
    assert "reset" in text(page, "#versions")
    # The traffic ends a fifth before the axis does, and the reset lies a third along it.
    assert page.locator("svg").last.locator(".bars").evaluate(
        "bars => bars.getBBox().width"
    ) == pytest.approx(80, abs=1.5)
    assert page.locator("path.version").last.evaluate("mark => mark.getBBox().x") == pytest.approx(
        34.5, abs=1.5
    )


def test_the_empty_page_gives_calls_that_work(loop, open_page):
    calls = open_page(loop).inner_text("#first-call")
    subprocess.run(
        ["sh", "-ec", calls], env=os.environ | {"FEINT_API_KEY": KEY, "no_proxy": "*"}, check=True
    )
    loop.reach(learned_events=1)


def test_a_refused_sign_in_says_what_the_password_is(running, open_page):
    assert "the key as the password" in text(open_page(running, "wrong"))


def test_after_a_reset_the_page_is_still_true(loop):
    def page():
        return " ".join(re.sub("<.*?>", " ", loop.call("GET", "/").body.decode()).split())

    loop.configure(rewardWaitTime="PT1S")
    loop.rank(eventId="e")
    loop.reach(learned_events=1)
    loop.reward("e", 1)
    assert "Learned 1 " in page() and "takes in those" in page()
    loop.expect(204, "DELETE", "/model")
    assert "Learned 0 " in page() and "too late for these" in page()


def test_the_page_says_when_the_baseline_was_never_shown(loop):
    bandit = Bandit(["a", "b"], explorer=GREEDY).fit(
        [{"action": "b", "reward": 1}, {"action": "a", "reward": 0}] * 9
    )
    loop.expect(204, "PUT", "/model", bandit.to_bytes())
    loop.configure(explorationPercentage=0)
    for _ in range(5):
        loop.reward(loop.rank("a", "b")["eventId"], 1)
    assert b"baseline action was never shown" in loop.call("GET", "/").body


def test_an_event_counts_once_in_the_lift_as_its_wait_ends(server):
    server.configure(rewardWaitTime="PT1S", explorationPercentage=1)
    for _ in range(3):
        server.rank("a")
    server.reach(learned_events=3)
    for _ in range(2):
        server.reward(server.rank()["eventId"], 1)
    server.reach(learned_events=5)
    assert b"from 5 decisions" in server.call("GET", "/").body


def test_the_metrics_and_the_description_parse(server):
    from openapi_spec_validator import validate
    from prometheus_client.parser import text_string_to_metric_families

    description = server.call("GET", "/openapi.json").json
    validate(description)
    assert description["components"]["schemas"]["RankRequest"]["required"] == ["actions"]

    def timed():
        families = text_string_to_metric_families(server.call("GET", "/metrics").body.decode())
        [samples] = [one.samples for one in families if one.name == "feint_request_seconds"]
        labels = {"operation": "activate_slots", "status": "400", "le": "+Inf"}
        return sum(sample.value for sample in samples if sample.labels == labels)

    for _ in range(10):  # over both workers
        server.expect(400, "POST", "/multislot/events/%00/activate")
    until(lambda: timed() == 10)
