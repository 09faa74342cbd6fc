// The stage of the Create page: a preview, then the picture, above the latest others.

/** @import { Job, Picture } from "./types.js" */
import { titleOf } from "./adapters.js";
import * as api from "./api.js";
import { readSettings } from "./composer.js";
import { fitFrame, image, make, part, reconcile } from "./dom.js";
import { showPreview } from "./job.js";
import { t } from "./language.js";
import { bindActions, showIn, thumbnailOf } from "./pictures.js";

const RECENT = 12;

const frame = part("frame");

/** @type {Picture[]} */
let recent = [];

/** Counts them, so that a late reply does not undo a later one. */
let refreshes = 0;

/** @type {Picture | undefined} */
export let hanging;

/** @param {Picture | undefined} picture */
function hang(picture) {
  hanging = picture;
  part("welcome").hidden = Boolean(picture);
  frame.hidden = part("placard").hidden = !picture;
  part("placard").classList.remove("pending");
  image("picture").style.removeProperty("--haze");
  const buttons = reconcile(
    part("recent"),
    recent,
    ({ id }) => `${id}`,
    (one) => make("button", { type: "button", onclick: () => hang(one) }, thumbnailOf(one)),
  );
  for (const [element, { id }] of buttons) element.ariaCurrent = `${id === picture?.id}`;
  if (!picture) return;

  const { Model, Size, Steps, Seed } = picture.settings;
  showIn(frame, picture);
  part("placard-title").textContent = titleOf(picture.prompt);
  part("placard-facts").textContent = [
    Model,
    Size?.replace("x", " × "),
    Steps && t("{0} steps", Steps),
    Seed && t("seed {0}", Seed),
  ]
    .filter(Boolean)
    .join(" · ");
  bindActions("easel", picture);
}

/** @param {string} [url] Of the picture to hang. By default it stays, unless a newer one has come. */
export async function refreshEasel(url) {
  const turn = ++refreshes;
  const { images } = await api.gallery({ count: RECENT });
  if (turn !== refreshes) return;
  const wanted = url ?? (images[0]?.id === recent[0]?.id ? hanging?.url : undefined);
  recent = images;
  hang(recent.find((picture) => picture.url === wanted) ?? recent[0]);
}

/** @type {import("./job.js").Stage} */
export const easel = {
  /** @param {Job} job */
  show(job) {
    if (!showPreview(image("picture"), job)) return;
    if (!part("placard").classList.contains("pending")) {
      const { width = 1, height = 1 } = readSettings();
      fitFrame(frame, width, height);
    }
    part("welcome").hidden = true;
    frame.hidden = part("placard").hidden = false;
    part("placard").classList.add("pending");
    image("picture").alt = t("Preview");
    image("halo").src = image("picture").src;
  },

  /** @param {Job | null} job */
  end: (job) => (job ? refreshEasel(job.images[0]?.url) : hang(hanging)),
};
