// The picker of adapters, each with its weight.

/** @import { Adapter } from "./types.js" */
import { crossButton, make, offer, part, reconcile, select } from "./dom.js";
import { t } from "./language.js";

const TAG = /\s*<lora:([^:>]+):(-?[\d.]+)>/g;

const list = select("add-adapter");

/** @type {string[]} */
let served = [];

/** @type {Adapter[]} */
let chosen = [];

/** @param {Adapter} adapter */
function makeRow(adapter) {
  const { name } = adapter;
  const value = make("span", { className: "value", ariaHidden: "true" }, adapter.weight.toFixed(2));
  const weight = make("input", {
    type: "range",
    min: `${Math.min(0, adapter.weight)}`,
    max: `${Math.max(2, adapter.weight)}`,
    step: "0.05",
    value: `${adapter.weight}`,
    ariaLabel: t("Weight of {0}", name),
    oninput: () => {
      adapter.weight = weight.valueAsNumber;
      value.textContent = adapter.weight.toFixed(2);
    },
  });
  const remove = crossButton(t("Remove {0}", name), () => {
    change(chosen.filter((other) => other !== adapter));
    list.focus();
  });
  return make(
    "div",
    {},
    make("span", { className: "name", title: name }, name),
    weight,
    value,
    remove,
  );
}

function show() {
  reconcile(part("adapters"), chosen, ({ name }) => name, makeRow);
  const left = served.filter((name) => !chosen.some((adapter) => adapter.name === name));
  const label = served.length > 0 ? t("Add an adapter…") : t("None yet: train one");
  offer(list, [{ name: "", label }, ...left.map((name) => ({ name }))]);
  list.disabled = served.length === 0;
}

/** @param {Adapter[]} adapters */
function change(adapters) {
  chosen = adapters;
  show();
  list.dispatchEvent(new Event("input", { bubbles: true }));
}

export const chosenAdapters = () => chosen;

/** @param {Adapter[]} adapters Those that are not served are left out. */
export function chooseAdapters(adapters) {
  part("adapters").replaceChildren();
  chosen = adapters.filter(({ name }) => served.includes(name));
  show();
}

/** @param {string[]} names */
export function offerAdapters(names) {
  served = names;
  chooseAdapters(chosen);
}

/**
 * Takes out of a prompt the tags that name one served adapter.
 * @param {string} text
 */
export function takeTags(text) {
  /** @type {Adapter[]} */
  const loras = [];
  const prompt = text.replace(TAG, (tag, stem, weight) => {
    const matches = served.filter((name) => name.endsWith(`/${stem}`));
    const name = served.includes(stem) ? stem : matches.length === 1 ? matches[0] : undefined;
    if (name === undefined || loras.some((adapter) => adapter.name === name)) return tag;
    loras.push({ name, weight: Number(weight) });
    return "";
  });
  return { prompt: prompt.trim(), loras };
}

/**
 * A prompt as a picture's title.
 * @param {string} prompt
 */
export const titleOf = (prompt) => prompt.replace(TAG, "").trim() || t("Untitled");

list.onchange = () => {
  if (list.value) change([...chosen, { name: list.value, weight: 1 }]);
};
