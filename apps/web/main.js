// Puts the studio together.

import * as api from "./api.js";
import { form, readSettings, refreshCatalog, setUpComposer } from "./composer.js";
import { button } from "./dom.js";
import { easel, hanging, refreshEasel } from "./easel.js";
import { editor, hasSketch, openInEditor, readEdit, setUpEditor } from "./editor.js";
import { catchUpGallery, setUpGallery } from "./gallery.js";
import { resumeJob, runJob } from "./job.js";
import { other, switchLanguage, translatePage } from "./language.js";
import { reporting } from "./messages.js";
import { currentPage, showPage, whenOpened } from "./pages.js";
import { setUpTraining } from "./training.js";

const THEME_KEY = "sfumato.theme";

/** The system's theme, unless the user has chosen the other. */
function setUpTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const systemTheme = () => (system.matches ? "dark" : "light");
  const theme = () => localStorage.getItem(THEME_KEY) ?? systemTheme();
  const apply = () => {
    document.documentElement.dataset.theme = theme();
    button("theme").ariaPressed = `${theme() === "dark"}`;
  };
  button("theme").onclick = () => {
    const chosen = theme() === "dark" ? "light" : "dark";
    if (chosen === systemTheme()) localStorage.removeItem(THEME_KEY);
    else localStorage.setItem(THEME_KEY, chosen);
    apply();
  };
  system.onchange = apply;
  apply();
}

function setUpGenerating() {
  form.onsubmit = async (event) => {
    event.preventDefault();
    scrollTo(0, 0); // On a phone the stage is above the form.
    if (currentPage() === "edit") await runJob(readEdit, editor);
    else await runJob(async () => readSettings(), easel);
    await catchUpGallery();
  };
  addEventListener("keydown", (event) => {
    const isShortcut = event.key === "Enter" && (event.ctrlKey || event.metaKey);
    if (isShortcut && form.checkVisibility()) form.requestSubmit();
  });
  whenOpened(
    "create",
    reporting(() => Promise.all([refreshEasel(), refreshCatalog()])),
  );
  whenOpened(
    "edit",
    reporting(async () => {
      if (hasSketch()) return;
      await refreshEasel();
      if (hanging && !hasSketch()) await openInEditor(await api.bytesOf(hanging.url));
    }),
  );
}

translatePage();
Object.assign(button("language"), {
  lang: other.lang,
  textContent: other.name,
  onclick: switchLanguage,
});
setUpTheme();
setUpGenerating();
setUpEditor();
setUpGallery();
setUpTraining();

// A file that is dropped beside its target would otherwise replace the page.
for (const name of /** @type {const} */ (["dragover", "drop"])) {
  addEventListener(name, (event) => {
    if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
  });
}

await reporting(() => Promise.all([setUpComposer(), refreshEasel()]))();
addEventListener("hashchange", showPage);
showPage();
document.body.classList.add("ready");
await resumeJob(easel);
await catchUpGallery();
