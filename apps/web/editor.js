// The stage of the Edit page. A result becomes the picture, and Undo brings back its mask.

/** @import { Settings } from "./types.js" */
/** @import { Sketch } from "./sketch.js" */
import * as api from "./api.js";
import { setUpBorders, showBorders } from "./borders.js";
import { canvas, MASK_COLOUR, setUpBrush, showBrush } from "./brush.js";
import { catalog, readSettings } from "./composer.js";
import { button, byId, image, input, numberIn, part, select, write } from "./dom.js";
import { acceptFiles } from "./drops.js";
import { showPreview } from "./job.js";
import { formatBytes, t } from "./language.js";
import { currentPage } from "./pages.js";
import {
  extendedSize,
  History,
  maskFileOf,
  NO_MARGINS,
  paintedShare,
  paintMask,
} from "./sketch.js";

/** Base64 adds a third, and the mask needs room too. */
const SHARE_OF_BODY = 0.7;

const history = new History();
const strength = input("strength");

let painted = 0;
let isStrengthChosen = false;

export const hasSketch = () => history.current !== undefined;

/** @param {Sketch} sketch */
const isExtended = (sketch) => sketch.margins.some((margin) => margin > 0);

/** @param {Sketch} sketch */
function summaryOf(sketch) {
  const percent = Math.ceil(100 * painted);
  const { width, height } = extendedSize(sketch);
  const size = `${width} × ${height}`;
  if (!isExtended(sketch)) {
    return painted > 0
      ? t("Repaint {0}% of the picture", percent)
      : t("Paint a mask, or pull a border out");
  }
  return painted > 0
    ? t("Repaint {0}% and extend to {1}", percent, size)
    : t("Extend to {0}", size);
}

function showStrength() {
  write(part("strength-value"), strength.valueAsNumber.toFixed(2));
}

function show() {
  const sketch = history.current;
  part("editor-welcome").hidden = Boolean(sketch);
  for (const id of ["tools", "sheet", "editor-notes"]) part(id).hidden = !sketch;
  part("margins").toggleAttribute("disabled", !sketch);
  if (sketch) {
    if (image("source").src !== sketch.source.url) image("source").src = sketch.source.url;
    byId("editor-download", HTMLAnchorElement).href = sketch.source.url;
    paintMask(canvas, sketch, MASK_COLOUR);
    painted = paintedShare(canvas);
    showBorders(sketch);
    showBrush();
    write(part("editor-summary"), summaryOf(sketch));
    const isMasked = painted > 0 || isExtended(sketch);
    if (!isStrengthChosen) strength.valueAsNumber = isMasked ? 1 : 0.8;
    // Not `disabled`, which would drop the keyboard's focus at the end of the history.
    button("undo").ariaDisabled = `${!history.canMove(-1)}`;
    button("redo").ariaDisabled = `${!history.canMove(1)}`;
    button("clear").ariaDisabled = `${!isMasked}`;
  }
  showStrength();
}

/** @param {Sketch} sketch */
function commit(sketch) {
  history.push(sketch);
  show();
}

/** @param {number} steps */
function travel(steps) {
  if (part("sheet").inert) return;
  history.move(steps);
  show();
}

/** @param {Blob} blob The server gets these very bytes, so what is not repainted stays exact. */
export async function openInEditor(blob) {
  const name = blob instanceof File ? blob.name : t("The original");
  const limit = SHARE_OF_BODY * (catalog?.limits.body_bytes ?? Infinity);
  if (blob.size > limit) throw new Error(t("{0} is larger than {1}.", name, formatBytes(limit)));
  const probe = Object.assign(new Image(), { src: URL.createObjectURL(blob) });
  await probe.decode().catch(() => {
    throw new Error(t("This browser cannot show {0}. Use a PNG, JPEG or WebP file.", name));
  });
  const source = { blob, url: probe.src, width: probe.naturalWidth, height: probe.naturalHeight };
  commit({ source, strokes: [], margins: NO_MARGINS });
}

/**
 * @param {Blob} blob
 * @returns {Promise<string>}
 */
function dataUrlOf(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(`${reader.result}`);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}

/** @returns {Promise<Settings>} */
export async function readEdit() {
  const sketch = history.current;
  if (!sketch) throw new Error(t("Open a picture to edit first."));
  const { width, height, count, ...shared } = readSettings();
  /** @type {Settings} */
  const settings = { ...shared, strength: strength.valueAsNumber };
  if (painted > 0) settings.mask = maskFileOf(sketch);
  if (isExtended(sketch)) settings.extend = sketch.margins;
  if (settings.mask || settings.extend) {
    settings.mask_blur = numberIn(input("mask-blur"));
    settings.inpaint = select("inpaint").value || undefined;
  }
  return { ...settings, image: await dataUrlOf(sketch.source.blob) };
}

/** @param {boolean} locked */
function lock(locked) {
  for (const id of ["tools", "sheet", "margins"]) part(id).inert = locked;
}

/** @type {import("./job.js").Stage} */
export const editor = {
  show(job) {
    lock(true);
    image("edit-preview").hidden = !showPreview(image("edit-preview"), job);
  },

  async end(job) {
    try {
      if (job?.images[0]) await openInEditor(await api.bytesOf(job.images[0].url));
    } finally {
      image("edit-preview").hidden = true;
      lock(false);
    }
  },
};

export function setUpEditor() {
  setUpBrush((stroke) => {
    const sketch = history.current;
    if (sketch) commit({ ...sketch, strokes: [...sketch.strokes, stroke] });
  });
  setUpBorders(() => history.current, commit);
  acceptFiles(part("editor"), input("open-file"), async (groups) => {
    const [file] = groups.flat();
    if (file) await openInEditor(file);
  });
  for (const id of ["open-first", "open-another"]) {
    button(id).onclick = () => input("open-file").click();
  }
  button("undo").onclick = () => travel(-1);
  button("redo").onclick = () => travel(1);
  button("clear").onclick = () => {
    const sketch = history.current;
    if (!sketch || button("clear").ariaDisabled === "true") return;
    commit({ ...sketch, strokes: [], margins: NO_MARGINS });
  };
  strength.oninput = () => {
    isStrengthChosen = true;
    showStrength();
  };
  addEventListener("keydown", (event) => {
    const isTyping = document.activeElement?.matches("textarea, input:not([type=range])");
    if (currentPage() !== "edit" || isTyping || !(event.ctrlKey || event.metaKey)) return;
    if (event.key.toLowerCase() !== "z") return;
    event.preventDefault(); // The browser would also undo the last typing, in whichever field.
    travel(event.shiftKey ? 1 : -1);
  });
  show();
}
