// The address says which page shows: #create, #edit, #gallery, #train or #train/NAME.

import { part } from "./dom.js";

const PAGES = ["create", "edit", "gallery", "train"];

/** @type {Map<string, (detail: string) => void>} */
const listeners = new Map();

/** @type {string | null} */
let shown = null;

export function currentPage() {
  const [page = ""] = location.hash.slice(1).split("/");
  return PAGES.includes(page) ? page : "create";
}

/**
 * @param {string} page
 * @param {(detail: string) => void} listener Gets what follows the page's name in the address.
 */
export function whenOpened(page, listener) {
  listeners.set(page, listener);
}

export function showPage() {
  if (shown === location.hash) return;
  shown = location.hash;
  const page = currentPage();
  for (const element of document.querySelectorAll("[data-pages]")) {
    element.toggleAttribute("hidden", !element.matches(`[data-pages~=${page}]`));
  }
  for (const link of part("pages").querySelectorAll("a")) {
    link.ariaCurrent = link.hash.startsWith(`#${page}`) ? "page" : null;
    if (link.ariaCurrent) document.title = `${link.textContent} · Sfumato`;
  }
  scrollTo(0, 0);
  // Unlike decodeURIComponent, this takes a stray %.
  const detail = new URLSearchParams(`detail=${shown.split("/")[1] ?? ""}`).get("detail");
  listeners.get(page)?.(detail ?? "");
}

/**
 * The page shows by the time that this returns.
 * @param {string} address
 */
export function goTo(address) {
  location.hash = address;
  showPage();
}

/**
 * Gives the page that shows another address.
 * @param {string} address
 */
export function readdress(address) {
  history.replaceState(null, "", `#${address}`);
  shown = location.hash;
}
