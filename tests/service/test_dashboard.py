"""What a running service shows about itself."""

import random
import re
import subprocess
from html.parser import HTMLParser

import pytest
from service.harness import IS_ROOT, KEY

MARKUP = "<img src=x onerror=\"document.title='run'\"></td><script>alert(1)</script>"


class Page(HTMLParser):
    """The tags, addresses and texts of the document that the browser built."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.texts = [], [], []
        self.feed(html)
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name.endswith(("src", "href"))]

    def handle_data(self, data):
        self.texts.append(data)


def opened(chromium, server, profile):
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--dump-dom"]
    flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags += [f"--user-data-dir={profile}"] + ["--no-sandbox"] * IS_ROOT
    url = server.url.replace("//", f"//anyone:{KEY}@")
    run = subprocess.run([chromium, *flags, url], capture_output=True, text=True, timeout=180)
    assert run.returncode == 0, run.stderr
    return Page(run.stdout)


def test_the_dashboard_in_a_browser(server, chromium, tmp_path):
    server.configure(explorationPercentage=1)
    draw, shown, earned = random.Random(0), 0, 0
    for _ in range(200):
        answer = server.rank("baseline", MARKUP)
        better = answer["rewardActionId"] == MARKUP
        reward = int(better and draw.random() < 0.8)
        server.reward(answer["eventId"], reward)
        shown, earned = shown + better, earned + reward
    server.rank("baseline")
    server.reach(decisions=201, learned_events=200)

    page = opened(chromium, server, tmp_path)
    assert f"{MARKUP} {shown} {shown / 201:.1%}" in page.text
    assert "svg" in page.tags
    assert not {"img", "script", "iframe"} & set(page.tags)
    assert all(address.startswith(("#", "data:")) for address in page.addresses)
    assert "Decisions 201 Learned 200 Waiting 1 Late rewards 0" in page.text
    assert f"Mean reward {earned / 201:.4g}" in page.text
    # The baseline earns nothing, so the lift is all that was earned.
    lift = re.search(r"action: (\S+) reward .* interval (\S+) to (\S+), from 200 ", page.text)
    value, low, high = map(float, lift.groups())
    assert value == pytest.approx(earned / 200, abs=0.006)
    assert 0 < low < value < high < 0.7


def test_an_event_counts_once_in_the_lift_as_its_wait_ends(server):
    assert b"will show when" in server.call("GET", "/").body
    server.configure(rewardWaitTime="PT1S")
    for _ in range(3):
        server.rank()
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
    server.rank()
    server.configure()  # returns once the workers have reported
    families = text_string_to_metric_families(server.call("GET", "/metrics").body.decode())
    assert {"feint_request_seconds", "feint_backlog_entries"} <= {one.name for one in families}
