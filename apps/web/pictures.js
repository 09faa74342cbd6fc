// What the easel and the gallery both do with a finished picture.

/** @import { Picture } from "./types.js" */
import { titleOf } from "./adapters.js";
import * as api from "./api.js";
import { useSettingsOf } from "./composer.js";
import { button, byId, fitFrame, make } from "./dom.js";
import { openInEditor } from "./editor.js";
import { t } from "./language.js";
import { reporting, toast } from "./messages.js";
import { goTo } from "./pages.js";

/** Settings that a picture from the HTTP API may have, and the page has no field for. */
const FIELDLESS = /^(VAE|Refiner|Clip skip|Emphasis|Hires upscale|ControlNet \d+)$/;

/** @param {Picture} picture */
function restoringNoteOf({ settings }) {
  const lost = Object.keys(settings).filter((key) => FIELDLESS.test(key));
  if (lost.length > 0) {
    return t("The settings are restored, but for those that the page lacks: {0}.", lost.join(", "));
  }
  return "Denoising strength" in settings
    ? t("The settings are restored. This was an edit, whose source and mask are not kept.")
    : t("The settings are restored, with the seed. Clear the seed for another picture.");
}

/** @param {Picture} picture */
export const thumbnailOf = (picture) =>
  make("img", { loading: "lazy", alt: titleOf(picture.prompt), src: `${picture.url}/thumbnail` });

/**
 * @param {HTMLElement} frame With the picture's element and its halo's.
 * @param {Picture} picture
 */
export function showIn(frame, picture) {
  for (const element of frame.querySelectorAll("img")) {
    element.src = picture.url;
    if (element.matches(".halo")) continue;
    element.alt = titleOf(picture.prompt);
    element.onload = () => {
      element.onload = null;
      fitFrame(frame, element.naturalWidth, element.naturalHeight);
    };
  }
}

/**
 * Makes the controls PLACE-edit, PLACE-reuse and PLACE-download act on a picture.
 * @param {string} place
 * @param {Picture} picture
 */
export function bindActions(place, picture) {
  const link = byId(`${place}-download`, HTMLAnchorElement);
  Object.assign(link, { href: picture.url, download: picture.file_name });
  const leave = () => link.closest("dialog")?.close();
  button(`${place}-edit`).onclick = reporting(async () => {
    leave();
    await openInEditor(await api.bytesOf(picture.url));
    goTo("edit");
  });
  button(`${place}-reuse`).onclick = reporting(async () => {
    leave();
    await useSettingsOf(picture);
    goTo("create");
    button("generate").focus();
    toast(restoringNoteOf(picture));
  });
}
