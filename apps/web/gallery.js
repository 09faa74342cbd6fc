// The gallery, fetched a page at a time as it is scrolled, and the viewer of one picture.

/** @import { Picture } from "./types.js" */
import { takeTags, titleOf } from "./adapters.js";
import * as api from "./api.js";
import { button, byId, input, make, part } from "./dom.js";
import { formatDate, t, translated } from "./language.js";
import { confirmDeletion, reporting } from "./messages.js";
import { currentPage, whenOpened } from "./pages.js";
import { bindActions, showIn, thumbnailOf } from "./pictures.js";

const SEARCH_PAUSE_MILLISECONDS = 200;

/** Settings that say nothing about a picture from this program. */
const UNSHOWN = ["RNG", "Version", "Lora hashes", "TI hashes"];

/** Settings whose values are words of ours, and not of the user. */
const NAMED = ["Schedule type", "Inpaint area"];

const viewer = byId("viewer", HTMLDialogElement);
const more = button("more");

/** What one search has found so far. A new one replaces it, so a late reply can tell. */
class Listing {
  search = input("search").value.trim();
  total = 0;
  isComplete = false;

  /** @type {{picture: Picture, tile: HTMLElement}[]} */
  items = [];

  /** @type {number | null} */
  next = null;

  /** @type {Promise<void> | null} */
  loading = null;
}

let listing = new Listing();

/** The viewer's place in the listing. */
let viewed = 0;

/** Fires at once on `observe`, so it also goes on filling a screen that one page does not. */
const nearEnd = new IntersectionObserver(
  (entries) => entries.some((entry) => entry.isIntersecting) && reporting(loadMore)(),
  { rootMargin: "800px" },
);

function showCounts() {
  const { items, total, search, isComplete } = listing;
  part("gallery-count").textContent = total === 1 ? t("1 picture") : t("{0} pictures", total);
  part("gallery-empty").hidden = items.length > 0 || !isComplete;
  part("gallery-empty-reason").textContent = search
    ? t("No prompt has those words.")
    : t("Every picture that you make is kept here, with its settings.");
  more.hidden = isComplete;
}

/** @param {Picture} picture */
function itemOf(picture) {
  const onclick = () => view(listing.items.findIndex((item) => item.picture === picture));
  const caption = make("span", { ariaHidden: "true" }, titleOf(picture.prompt));
  const opener = make("button", { type: "button", onclick }, thumbnailOf(picture), caption);
  return { picture, tile: make("li", {}, opener) };
}

/** @param {Listing} asked */
async function fetchPage(asked) {
  const page = await api.gallery({ before: asked.next, search: asked.search });
  if (asked !== listing) return;
  const items = page.images.map(itemOf);
  if (asked.next === null) part("tiles").replaceChildren();
  part("tiles").append(...items.map(({ tile }) => tile));
  asked.items.push(...items);
  Object.assign(asked, { next: page.next, total: page.total, isComplete: page.next === null });
  showCounts();
  nearEnd.unobserve(more);
  nearEnd.observe(more);
}

async function loadMore() {
  const asked = listing;
  if (asked.isComplete) return;
  asked.loading ??= fetchPage(asked).finally(() => {
    asked.loading = null;
  });
  await asked.loading;
}

const reload = reporting(() => {
  listing = new Listing();
  return loadMore();
});

/** Adds what was made since the gallery was opened, and keeps what it has fetched. */
export const catchUpGallery = reporting(async () => {
  const asked = listing;
  if (currentPage() !== "gallery") return;
  await asked.loading;
  if (asked.next === null && !asked.isComplete) return; // Its first page failed.
  const { images, total } = await api.gallery({ search: asked.search });
  if (asked !== listing) return;
  const newest = asked.items[0]?.picture.id ?? asked.next ?? 0;
  const items = images.filter(({ id }) => id > newest).map(itemOf);
  part("tiles").prepend(...items.map(({ tile }) => tile));
  asked.items.unshift(...items);
  asked.total = total;
  viewed += items.length;
  showCounts();
  if (viewer.open) await view(viewed);
});

/**
 * @param {Picture} picture
 * @returns {[string, string][]}
 */
function factsOf({ id, prompt, negative, settings }) {
  const adapters = takeTags(prompt).loras.map(({ name, weight }) => `${name} × ${weight}`);
  /** @type {[string, string][]} */
  const facts = [
    ["Negative prompt", negative ?? ""],
    ["Adapters", adapters.join(", ")],
    ...Object.entries(settings).filter(([key]) => !UNSHOWN.includes(key)),
    ["Made", formatDate(id)],
  ];
  return facts.filter(([, value]) => value !== "");
}

/** @param {number} index */
async function view(index) {
  if (index >= listing.items.length) await reporting(loadMore)();
  const picture = listing.items[index]?.picture;
  if (!picture) return;
  viewed = index;
  showIn(part("viewer-frame"), picture);
  part("viewer-title").textContent = titleOf(picture.prompt);
  part("viewer-facts").replaceChildren(
    ...factsOf(picture).flatMap(([key, value]) => [
      make("dt", {}, translated(key)),
      make("dd", {}, NAMED.includes(key) ? translated(value) : value),
    ]),
  );
  bindActions("viewer", picture);
  const isLast = listing.isComplete && index === listing.items.length - 1;
  button("viewer-previous").ariaDisabled = `${index === 0}`;
  button("viewer-next").ariaDisabled = `${isLast}`;
  if (!viewer.open) viewer.showModal();
}

async function deleteViewed() {
  const item = listing.items[viewed];
  if (!item || !(await confirmDeletion(t("Delete this picture? That cannot be undone.")))) return;
  viewer.close();
  await api.deletePicture(item.picture);
  listing.items.splice(viewed, 1);
  listing.total -= 1;
  item.tile.remove();
  showCounts();
  focusViewed();
}

function focusViewed() {
  (listing.items[viewed] ?? listing.items.at(-1))?.tile.querySelector("button")?.focus();
}

export function setUpGallery() {
  let typing = 0;
  input("search").oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(reload, SEARCH_PAUSE_MILLISECONDS);
  };
  more.onclick = reporting(loadMore);
  button("viewer-previous").onclick = () => view(viewed - 1);
  button("viewer-next").onclick = () => view(viewed + 1);
  button("viewer-close").onclick = () => viewer.close();
  button("viewer-delete").onclick = reporting(deleteViewed);
  viewer.onclose = focusViewed;
  viewer.onclick = (event) => {
    if (event.target === viewer) viewer.close(); // Its backdrop.
  };
  viewer.onkeydown = (event) => {
    if (event.key === "ArrowLeft") view(viewed - 1);
    if (event.key === "ArrowRight") view(viewed + 1);
  };
  addEventListener("popstate", () => viewer.close());
  whenOpened("gallery", reload);
}
