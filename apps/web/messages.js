// Telling the user, and asking.

import { byId, crossButton, make, part } from "./dom.js";
import { t } from "./language.js";

const NOTICE_MILLISECONDS = 10_000;
const MOST_TOASTS = 3;

/**
 * The engine's errors are written to follow "error: ".
 * @param {unknown} error
 */
export function sentenceOf(error) {
  const text = error instanceof Error ? error.message : `${error}`;
  // A first word that may be a name, such as cat.png, keeps its case.
  return text.replace(/^(the|this|there|an?|no|cannot|with|in) /, (word) => {
    return word.charAt(0).toUpperCase() + word.slice(1);
  });
}

/**
 * @param {string} text
 * @param {boolean} isError An error stays until it is dismissed.
 */
export function toast(text, isError = false) {
  const toasts = part("toasts");
  for (const old of [...toasts.children]) if (old.textContent === text) old.remove();
  if (toasts.childElementCount >= MOST_TOASTS) toasts.firstElementChild?.remove();
  const element = make("div", { role: isError ? "alert" : null }, make("p", {}, text));
  element.append(crossButton(t("Close"), () => element.remove()));
  toasts.append(element);
  if (!isError) setTimeout(() => element.remove(), NOTICE_MILLISECONDS);
}

/**
 * A handler whose failure is shown.
 * @template {unknown[]} Arguments
 * @param {(...values: Arguments) => unknown} action
 * @returns {(...values: Arguments) => Promise<void>}
 */
export function reporting(action) {
  return async (...values) => {
    try {
      await action(...values);
    } catch (error) {
      toast(sentenceOf(error), true);
    }
  };
}

/**
 * For screen readers alone: what others can see has happened.
 * @param {string} text
 */
export function announce(text) {
  part("announcer").textContent = text;
}

/**
 * @param {string} question
 * @returns {Promise<boolean>}
 */
export function confirmDeletion(question) {
  const dialog = byId("confirm", HTMLDialogElement);
  part("confirm-question").textContent = question;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "delete");
  });
}
