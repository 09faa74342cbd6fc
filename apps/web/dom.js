// Building the page. Text only ever becomes a text node, so nothing that a user wrote is markup.

const SVG = "http://www.w3.org/2000/svg";

/**
 * The element with this id, which must be of this class.
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new TypeError(`#${id} is no ${type.name}`);
  return element;
}

/** @param {string} id */
export const part = (id) => byId(id, HTMLElement);

/** @param {string} id */
export const button = (id) => byId(id, HTMLButtonElement);

/** @param {string} id */
export const input = (id) => byId(id, HTMLInputElement);

/** @param {string} id */
export const select = (id) => byId(id, HTMLSelectElement);

/** @param {string} id */
export const image = (id) => byId(id, HTMLImageElement);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...(Node | string)} children
 */
export function makeSvg(tag, attributes, ...children) {
  const element = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}

/**
 * A button with a cross on it.
 * @param {string} label
 * @param {() => void} onclick
 */
export function crossButton(label, onclick) {
  const cross = makeSvg("svg", { "aria-hidden": "true" }, makeSvg("use", { href: "#i-close" }));
  return make("button", { type: "button", className: "quiet", ariaLabel: label, onclick }, cross);
}

/**
 * Writes only what differs, or a screen reader would repeat a live region at every poll.
 * @param {Element} element
 * @param {string} text
 */
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Makes `parent` hold an element for each item. Those whose key stays are kept, with their focus.
 * @template Item
 * @param {Element} parent
 * @param {Item[]} items
 * @param {(item: Item) => string} keyOf
 * @param {(item: Item) => HTMLElement} create
 * @returns {[HTMLElement, Item][]}
 */
export function reconcile(parent, items, keyOf, create) {
  const old = new Map([...parent.children].map((child) => [child.getAttribute("data-key"), child]));
  const keys = new Set(items.map(keyOf));
  for (const [key, child] of old) if (!keys.has(key ?? "")) child.remove();
  return items.map((item, index) => {
    const kept = old.get(keyOf(item));
    const element = kept instanceof HTMLElement ? kept : create(item);
    element.dataset.key = keyOf(item);
    const there = parent.children[index] ?? null;
    if (there !== element) parent.insertBefore(element, there);
    return [element, item];
  });
}

/**
 * Keeps the choice, if it is still there.
 * @param {HTMLSelectElement} list
 * @param {{name: string, label?: string}[]} choices
 */
export function offer(list, choices) {
  const chosen = list.value;
  list.replaceChildren(...choices.map(({ name, label }) => new Option(label ?? name, name)));
  if (choices.some(({ name }) => name === chosen)) list.value = chosen;
}

/** @param {HTMLInputElement} field */
export const numberIn = (field) => (field.value === "" ? undefined : field.valueAsNumber);

/**
 * Shapes a .frame for a picture. A small one is enlarged.
 * @param {HTMLElement} frame
 * @param {number} width
 * @param {number} height
 * @param {number} mostScale Beyond about 5, a picture looks out of focus.
 */
export function fitFrame(frame, width, height, mostScale = 5) {
  const scale = clamp(512 / Math.sqrt(width * height), 1, mostScale);
  const wall = frame.parentElement ?? frame;
  wall.style.setProperty("--ratio", `${width / height}`);
  wall.style.setProperty("--widest", `${width * scale}px`);
  wall.style.setProperty("--tallest", `${height * scale}px`);
}

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** @param {number} milliseconds */
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
