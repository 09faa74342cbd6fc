// The prompt and its settings, which start from the model's and last across visits.

/** @import { Catalog, Defaults, Picture, Settings } from "./types.js" */
import { chooseAdapters, chosenAdapters, offerAdapters, takeTags } from "./adapters.js";
import * as api from "./api.js";
import { button, byId, input, make, numberIn, offer, part, select } from "./dom.js";
import { t, translated } from "./language.js";
import { reporting, toast } from "./messages.js";

const KEY = "sfumato.settings";
const NUMBERS = /** @type {const} */ (["width", "height", "steps", "cfg", "seed", "count"]);
const SHAPES = /** @type {const} */ ([
  [1, 1],
  [4, 3],
  [3, 4],
  [16, 9],
  [9, 16],
]);

export const form = byId("composer", HTMLFormElement);
const prompt = byId("prompt", HTMLTextAreaElement);
const negative = byId("negative", HTMLTextAreaElement);
const model = select("model");

/** @type {Defaults | null} */
let defaults = null;

/** @type {string[]} */
let suggestions = [];

/** @type {Catalog | null} */
export let catalog = null;

/** Fields that are left empty are left to the model. */
export function readSettings() {
  /** @type {Settings} */
  const settings = {
    prompt: prompt.value,
    negative: negative.value || undefined,
    model: model.value,
    loras: chosenAdapters(),
    sampler: select("sampler").value || undefined,
    schedule: select("schedule").value || undefined,
  };
  for (const name of NUMBERS) settings[name] = numberIn(input(name));
  return settings;
}

/** @param {Settings} settings What they lack stays as it is. */
function fill(settings) {
  prompt.value = settings.prompt ?? prompt.value;
  negative.value = settings.negative ?? negative.value;
  if (settings.loras) chooseAdapters(settings.loras);
  for (const name of /** @type {const} */ (["sampler", "schedule"])) {
    select(name).value = settings[name] ?? select(name).value;
  }
  for (const name of NUMBERS) {
    if (name in settings) input(name).value = `${settings[name] ?? ""}`;
  }
  onChange();
}

/**
 * The size of this shape that has about the pixels of the model's own.
 * @param {readonly [number, number]} shape
 */
function sizeOf([across, down]) {
  const area = defaults ? defaults.width * defaults.height : 0;
  const unit = area >= 512 * 512 ? 64 : 8;
  /** @param {number} ratio */
  const side = (ratio) => unit * Math.round(Math.sqrt(area * ratio) / unit);
  return { width: side(across / down), height: side(down / across) };
}

const shapeButtons = SHAPES.map((shape) => {
  const onclick = () => fill(sizeOf(shape));
  const element = make("button", { type: "button", translate: false, onclick }, shape.join(":"));
  element.style.setProperty("--stretch", `${Math.sqrt(shape[0] / shape[1])}`);
  return { shape, element };
});

function onChange() {
  const settings = readSettings();
  localStorage.setItem(KEY, JSON.stringify(settings));
  for (const { shape, element } of shapeButtons) {
    const { width, height } = sizeOf(shape);
    element.ariaPressed = `${width === settings.width && height === settings.height}`;
  }
}

/** Takes the chosen model's defaults, and its first prompt unless the user has written one. */
async function adoptModel() {
  const name = model.value;
  const [found, hints] = await Promise.all([api.defaults(name), api.hints(name)]);
  if (name !== model.value) return;
  const isUnwritten = prompt.value === "" || suggestions.includes(prompt.value);
  defaults = found;
  suggestions = hints.prompts;
  part("starter-note").hidden = name !== "starter";
  part("suggestions").hidden = suggestions.length < 2;
  part("suggestions").replaceChildren(
    ...suggestions
      .slice(1)
      .map((text) =>
        make("button", { type: "button", onclick: () => fill({ prompt: text }) }, text),
      ),
  );
  fill({ ...found, prompt: isUnwritten ? (suggestions[0] ?? "") : undefined });
}

/** Lists the models and adapters that are served now. */
export async function refreshCatalog() {
  catalog = await api.catalog();
  offer(
    model,
    catalog.models.map((name) => ({ name })),
  );
  offerAdapters(catalog.loras);
  return catalog;
}

/**
 * Replaces all the settings. Those that are missing become the model's.
 * @param {Settings} settings
 */
export async function useSettings(settings) {
  const { models } = await refreshCatalog();
  if (settings.model && models.includes(settings.model)) {
    model.value = settings.model;
  } else if (settings.model) {
    toast(
      t("The model {0} is not served here, so {1} takes its place.", settings.model, model.value),
    );
  }
  await adoptModel();
  const given = Object.entries(settings).filter(([, value]) => (value ?? null) !== null);
  fill({
    negative: "",
    loras: [],
    seed: undefined,
    count: undefined,
    ...Object.fromEntries(given),
  });
}

/** @param {Picture} picture */
export async function useSettingsOf(picture) {
  const [settings] = await Promise.all([api.settingsOf(picture), refreshCatalog()]);
  await useSettings({ ...settings, ...takeTags(settings.prompt ?? "") });
}

export async function setUpComposer() {
  part("shapes").append(...shapeButtons.map(({ element }) => element));
  form.oninput = onChange;
  model.onchange = reporting(adoptModel);
  button("use-defaults").onclick = () => fill({ ...defaults });
  // A schedule that suits one sampler need not suit another.
  select("sampler").onchange = () => fill({ schedule: "" });

  const served = await refreshCatalog();
  offer(select("sampler"), served.samplers);
  offer(select("schedule"), [
    { name: "", label: t("Automatic") },
    ...served.schedules.map(({ name, label }) => ({ name, label: translated(label) })),
  ]);
  input("steps").max = `${served.limits.steps}`;
  input("count").max = `${served.limits.count}`;

  /** @type {Settings} */
  const saved = JSON.parse(localStorage.getItem(KEY) ?? "{}");
  // Settings are for one model. A server that was started on another is asked for that one.
  const isSameServer = localStorage.getItem(`${KEY}.default`) === served.model;
  localStorage.setItem(`${KEY}.default`, served.model);
  const resumes = isSameServer && served.models.includes(saved.model ?? "");
  model.value = (resumes && saved.model) || served.model;
  await reporting(adoptModel)(); // A model that cannot be opened must not cost the prompt.
  if (resumes) fill({ schedule: "", ...saved });
}
