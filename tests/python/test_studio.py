"""The web studio, used in headless Chromium as people use it."""

import base64
import contextlib
import io
import re
import shutil

import numpy as np
import program
import pytest
import serving
from PIL import Image
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium")
MARKUP = "<img src=x onerror=alert(1)><b>bold"
FOX = "fox on a blue background"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no `chromium` on PATH")
expect.set_options(timeout=serving.PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def server(tmp_path):
    options = ["--data", tmp_path, "--threads", 1, "--precision", "f32"]
    with serving.serve("--model", "starter", *options) as server:
        yield server


@contextlib.contextmanager
def visit(browser, server, refusals=0, **device):
    """The page, which must ask nothing of any other host, and log no error but `refusals` 400s."""
    device = {"viewport": {"width": 1000, "height": 700}, "reduced_motion": "reduce"} | device
    with browser.new_context(**device) as context:
        page = context.new_page()
        page.set_default_timeout(serving.PATIENCE * 1000)
        urls, errors = [], []
        context.on("request", lambda request: urls.append(request.url.removeprefix("blob:")))
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.on("pageerror", lambda error: errors.append(error.message))
        page.goto(server.url)
        yield page
        assert [url for url in urls if not url.startswith(server.url + "/")] == []
        assert all("status of 400" in error for error in errors), errors
        assert refusals in (None, len(errors)), errors
        assert page.locator("b, [onerror]").count() == 0


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def go_to(page, name):
    page.locator("#pages").get_by_role("link", name=name).click()


def field(page, name):
    return page.get_by_label(name, exact=True).locator("visible=true")


def gallery(server):
    return server.get("/api/gallery").json()["images"]


def made_by(action, page, server):
    """The pixels of the picture that `action` adds to the gallery."""
    before = len(gallery(server))
    action()
    serving.wait_for(lambda: page.wait_for_timeout(20) or len(gallery(server)) > before)
    expect(page.locator("#cancel")).to_be_hidden()
    return np.asarray(Image.open(io.BytesIO(server.get(gallery(server)[0]["url"]).content)))


def generate(page, server):
    return made_by(page.locator("#generate").click, page, server)


def drop(page, selector, files):
    page.locator(selector).evaluate(
        """(area, files) => {
          const dataTransfer = new DataTransfer();
          for (const [name, text] of Object.entries(files)) {
            const bytes = Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
            dataTransfer.items.add(new File([bytes], name));
          }
          area.dispatchEvent(new DragEvent("drop", { dataTransfer, cancelable: true }));
        }""",
        {name: base64.b64encode(content).decode() for name, content in files.items()},
    )


def test_generating_restoring_inpainting_and_extending(browser, server, tmp_path):
    with visit(browser, server, refusals=1) as page:
        # The first click needs no typing, and draws what the command line draws.
        fox = generate(page, server)
        seed = gallery(server)[0]["settings"]["Seed"]
        [expected] = program.generate("starter", FOX, tmp_path / "expected", seed=seed)
        assert np.abs(fox.astype(int) - expected).max() <= 1
        expect(page.get_by_role("region", name="Result")).to_contain_text(f"seed {seed}")

        field(page, "Width").fill("99999")
        press(page, "Generate")
        expect(page.locator("#job-error")).to_contain_text("99999")

        field(page, "Width").fill("64")
        field(page, "Steps").fill("2")
        page.locator("#prompt").fill(MARKUP)
        made_by(lambda: page.keyboard.press("Control+Enter"), page, server)
        expect(page.locator("#placard-title")).to_have_text(MARKUP)

        go_to(page, "Gallery")
        press(page, MARKUP)
        expect(page.locator("#viewer-title")).to_have_text(MARKUP)
        page.keyboard.press("ArrowRight")
        press(page, "Use settings")
        expect(page.locator("#prompt")).to_have_value(FOX)
        assert np.array_equal(generate(page, server), fox)

        go_to(page, "Edit")
        page.locator("#prompt").fill("sun on a red background")
        field(page, "Mask blur").fill("0")
        surface = page.get_by_role("application", name="Mask")
        surface.hover()
        left, top, side, _ = surface.bounding_box().values()
        for y in (0.8, 0.2):
            page.mouse.move(left + 0.1 * side, top + y * side)
            page.mouse.down()
            page.mouse.move(left + 0.4 * side, top + y * side)
            page.mouse.up()
            if y > 0.5:
                page.keyboard.press("Control+z")
        changed = (generate(page, server) != fox).any(axis=2)
        assert changed[10:16, 6:26].mean() > 0.9
        assert not changed[20:].any() and not changed[:, 33:].any()

        # By keyboard: back to the fox, a stroke down from the middle, and a wider right border.
        press(page, "Undo")
        press(page, "Clear the mask and borders")
        surface.hover()
        surface.press_sequentially("[[")
        for _ in range(8):
            surface.press("Shift+ArrowDown")
        page.get_by_role("slider", name="Extend to the right").press("ArrowRight")
        expect(page.locator("#editor-summary")).to_contain_text("extend to 72 × 64")
        wider = generate(page, server)
        assert wider.shape == (64, 72, 3)
        changed = (wider[:, :64] != fox).any(axis=2)
        assert changed[32:48, 30:34].mean() > 0.9
        assert not changed[:24].any() and not changed[:, :24].any()


def test_a_job_on_another_model_shows_its_preview_and_is_cancelled(browser, server, tmp_path):
    slow = shutil.copytree(program.ROOT / "assets/starter", tmp_path / "checkpoints/<b>slow")
    (slow / "sfumato.json").write_text('{"size": "256x256", "steps": 200}')
    with visit(browser, server) as page:
        page.locator("#model").select_option("<b>slow")
        expect(field(page, "Steps")).to_have_value("200")
        field(page, "Pictures").fill("32")
        press(page, "Generate")
        expect(page.get_by_role("img", name="Preview")).to_have_js_property("naturalWidth", 64)
        page.reload()
        press(page, "Cancel")
        expect(page.locator("#announcer")).to_have_text("Cancelled")
        assert len(gallery(server)) < 32


def test_settings_that_cannot_be_restored_are_named(browser, server, tmp_path):
    fields = {"prompt": "owl", "steps": 1, "enable_hr": True, "save_images": True}
    assert server.post("/sdapi/v1/txt2img", fields).ok
    (tmp_path / "cut.safetensors").write_text("")
    with visit(browser, server, refusals=None) as page:
        press(page, "Use settings")
        expect(page.locator("#toasts")).to_contain_text("the page lacks: Hires upscale.")

        page.locator("#model").select_option("cut")
        expect(page.get_by_role("alert").last).to_contain_text("cut.safetensors")
        page.reload()
        expect(page.locator("#prompt")).to_have_value("owl")


def test_training_and_trying_the_adapter(browser, server, tmp_path):
    stripes = np.zeros((64, 64, 3), np.uint8)
    stripes[::4] = 255
    picture = serving.png(Image.fromarray(stripes))
    with visit(browser, server, refusals=1) as page:
        go_to(page, "Train")
        expect(field(page, "Steps")).to_have_value("400")
        field(page, "Name of the run").fill("条纹 <b>")
        field(page, "Steps").fill("3")
        caption = f"\ufeffsks {MARKUP}\r\n".encode()
        files = {f"{MARKUP}.png": picture, f"{MARKUP}.txt": caption, "z.png": picture}
        drop(page, "#run", files | {"<b>cut.png": picture[:60]})
        expect(page.locator("#run-error")).to_contain_text("<b>cut.png")
        expect(field(page, f"Caption of {MARKUP}.png")).to_have_value(f"sks {MARKUP}")
        expect(page.locator("#dataset .help")).to_have_text([f"{MARKUP}.png", "z.png"])
        expect(page.locator("#plan strong")).to_have_text(re.compile(r"\d+ MiB"))
        expect(page.locator("#plan")).not_to_contain_text(".png")

        press(page, "Start training")
        expect(page.locator("#run-state")).to_have_text("Finished")
        expect(page.get_by_role("link", name="Step 3")).to_be_visible()
        expect(page.get_by_role("img", name="The learning rate is 0.002")).to_be_visible()
        assert page.locator("#chart .loss.raw").get_attribute("d").count("L") == 2

        tried = made_by(lambda: press(page, "Try it"), page, server)
        options = {"seed": gallery(server)[0]["settings"]["Seed"]}
        adapter = tmp_path / "training/条纹-b/条纹-b.safetensors"
        prompt = f"sks {MARKUP}"
        [base] = program.generate("starter", prompt, tmp_path / "base", **options)
        [adapted] = program.generate("starter", prompt, tmp_path / "new", lora=adapter, **options)
        assert np.abs(tried.astype(int) - adapted).max() <= 1
        assert np.abs(tried.astype(int) - base).max() > 10

        # The adapter comes back with an image's settings.
        press(page, "Remove trained/条纹-b")
        press(page, "Use settings")
        expect(field(page, "Weight of trained/条纹-b")).to_have_value("1")
        expect(page.locator("#prompt")).to_have_value(prompt)

        go_to(page, "Train")
        field(page, "Steps").fill("100000")
        field(page, "Steps").press("Enter")
        press(page, "Resume")
        expect(page.locator("#run-progress")).to_contain_text("left")
        press(page, "Stop")
        expect(page.locator("#run-state")).to_have_text("Stopped")


def test_on_a_phone_in_chinese_by_touch(browser, server):
    phone = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
    with visit(browser, server, locale="zh-CN", color_scheme="dark", **phone) as page:
        made_by(page.get_by_role("button", name="生成").tap, page, server)
        for name in ["画廊", "训练", "创作", "编辑"]:
            go_to(page, name)
            expect(page).to_have_title(f"{name} · Sfumato")
            assert page.evaluate("document.documentElement.scrollWidth") == 360
            controls = r"- (button|link|textbox|searchbox|spinbutton|slider|combobox)(?! \")"
            assert not re.search(controls, page.locator("body").aria_snapshot()), "one has no name"
        page.get_by_role("application", name="蒙版").tap()
        expect(page.locator("#editor-summary")).to_contain_text("重绘画面的")

        press(page, "深色主题")
        press(page, "English")
        expect(page).to_have_title("Edit · Sfumato")
        expect(page.locator("html")).to_have_css("color-scheme", "light")
