"""The studio's gallery, in headless Chromium, while a job waits for its turn."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from serving import PATIENCE, serve

from .common import busy

CHROMIUM = shutil.which("chromium")
TIMEOUT = PATIENCE * 1000


@pytest.mark.skipif(not CHROMIUM, reason="there is no `chromium` on PATH")
def test_an_open_gallery_gains_the_picture_of_a_job_that_ends():
    with serve("--model", "starter", "--threads", 1) as server, sync_playwright() as playwright:
        assert server.post("/sdapi/v1/txt2img", {"steps": 1, "save_images": True}).ok
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.set_default_timeout(TIMEOUT)
        page.goto(server.url)
        page.wait_for_selector("body.ready", state="attached")
        count = page.locator("#gallery-count")
        with busy(server):
            page.locator("#generate").click()
            page.locator("#pages").get_by_role("link", name="Gallery").click()
            expect(count).to_have_text("1 picture", timeout=TIMEOUT)
        expect(count).to_have_text("2 pictures", timeout=TIMEOUT)
        expect(page.locator("#tiles li")).to_have_count(2)
