// The form of a run's settings.

/** @import { Recipe } from "./types.js" */
import * as api from "./api.js";
import { byId, select } from "./dom.js";

/** What a run that has started can still change. */
const FREE = ["steps", "sample_prompt", "sample_every"];

export const form = byId("recipe", HTMLFormElement);
const fields = [...form.querySelectorAll("input"), ...form.querySelectorAll("select")];

export function readRecipe() {
  /** @type {Recipe} */
  const recipe = {};
  for (const { name, type, value } of fields) {
    const text = value.trim();
    if (text) recipe[name] = type === "number" ? Number(text) : text;
  }
  if (!recipe.class_prompt) delete recipe.class_count;
  return recipe;
}

/** @param {Recipe} recipe */
export function fillRecipe(recipe) {
  const models = select("base-model");
  const model = `${recipe.model}`;
  // One that is no longer served shows too, and planning says what is wrong.
  if (![...models.options].some(({ value }) => value === model)) models.add(new Option(model));
  for (const field of fields) field.value = `${recipe[field.name] ?? ""}`;
  select("method").value ||= "lora";
}

/** Sets the numbers to those that suit the chosen model and method. */
export async function useDefaults() {
  const hints = await api.hints(select("base-model").value);
  const defaults = select("method").value === "lokr" ? hints.lokr : hints.lora;
  for (const field of fields) {
    if (defaults && field.name in defaults) field.value = `${defaults[field.name]}`;
  }
}

/** @param {{started: boolean, training: boolean}} run */
export function lockRecipe({ started, training }) {
  for (const field of fields) field.disabled = training || (started && !FREE.includes(field.name));
}
