// The training page. The server holds each run, so the page may close while one trains.

/** @import { LogRecord, Run, RunSummary } from "./types.js" */
import * as api from "./api.js";
import { drawChart } from "./chart.js";
import { form as composer, readSettings, refreshCatalog, useSettings } from "./composer.js";
import { upload } from "./dataset.js";
import { button, input, offer, part, select, write } from "./dom.js";
import { acceptFiles } from "./drops.js";
import { t } from "./language.js";
import { confirmDeletion, reporting, sentenceOf } from "./messages.js";
import { currentPage, goTo, readdress, whenOpened } from "./pages.js";
import { fillRecipe, form, readRecipe, useDefaults } from "./recipe.js";
import { isTraining, showRun, showRuns, stateOf, stepsOf } from "./run_view.js";

const POLL_MILLISECONDS = 400;
const DISTANT_POLL_MILLISECONDS = 2000;

/** @type {RunSummary[]} */
let runs = [];

/** @type {Run | null} The open one; null while a new one has no images. */
let run = null;

/** @type {LogRecord[]} */
let log = [];

/** Why the user's last action failed. */
let refusal = "";

let queue = Promise.resolve();
let timer = 0;

function show() {
  showRuns(runs, run?.name);
  showRun(run, {
    caption: (id, text) => change((routes) => routes.caption(id, text)),
    remove: (id) => change((routes) => routes.removeImage(id)),
  });
  write(part("run-error"), refusal || sentenceOf(run?.turn?.error ?? ""));
  if (run) drawChart(log, Number.isFinite(stepsOf(run)) ? stepsOf(run) : 0);
}

/** Reads what is new, and has the open run planned if a change has outdated its plan. */
async function refresh() {
  runs = await api.runs();
  if (!run || currentPage() !== "train") return;
  const routes = api.run(run.name);
  run = await routes.read();
  if (!run.turn && run.images.length > 0 && stateOf(run) !== "Finished") {
    run = await routes.act("plan");
  }
  const { step } = run;
  log = log.filter((record) => record.step <= step); // A killed run goes back to its last save.
  const known = log.at(-1)?.step ?? 0;
  if (known < step) log = log.concat(await routes.log(known));
}

/**
 * Actions and polls take turns, so that none overtakes the change that it depends on.
 * @param {(() => Promise<unknown>) | null} action Null for a poll.
 */
function enqueue(action) {
  queue = queue.then(async () => {
    clearTimeout(timer);
    let isLost = false;
    try {
      if (action) refusal = "";
      await action?.();
    } catch (error) {
      refusal = sentenceOf(error);
    }
    const kept = refusal;
    await refresh().catch((error) => {
      isLost = error instanceof api.Unreachable;
      refusal ||= sentenceOf(error);
    });
    show();
    refusal = kept;
    const isWatched = currentPage() === "train" && !isLost;
    if (api.isActive(run?.turn ?? null) || runs.some(isTraining)) {
      const wait = isWatched ? POLL_MILLISECONDS : DISTANT_POLL_MILLISECONDS;
      timer = setTimeout(() => enqueue(null), wait);
    }
  });
  return queue;
}

/** @param {(routes: ReturnType<typeof api.run>) => Promise<unknown>} action On the open run. */
const change = (action) => enqueue(async () => run && action(api.run(run.name)));

function freeName() {
  let number = 1;
  while (runs.some(({ name }) => name === `subject-${number}`)) number += 1;
  return `subject-${number}`;
}

/** @param {string} name Empty for a new run. */
async function open(name) {
  const isShown = run?.name === name; // Then its fields may be in use before the server answers.
  run = null;
  log = [];
  const [{ models }, found] = await Promise.all([refreshCatalog(), api.runs()]);
  runs = found;
  offer(
    select("base-model"),
    models.map((model) => ({ name: model })),
  );
  if (runs.some((one) => one.name === name)) {
    run = await api.run(name).read();
    if (!isShown) fillRecipe(run.settings);
  } else {
    input("run-name").value = freeName();
    fillRecipe({ model: readSettings().model, instance_prompt: "sks" });
    await useDefaults();
  }
}

/**
 * Adds what it can, and then throws with what it could not.
 * @param {File[][]} groups
 */
async function addFiles(groups) {
  if (!run) {
    run = await api.createRun(input("run-name").value, readRecipe());
    readdress(`train/${encodeURIComponent(run.name)}`);
  }
  const problems = [];
  for (const files of groups) {
    const refused = await upload(run, files, (grown) => {
      run = grown;
      show();
    });
    problems.push(...refused);
  }
  if (problems.length > 0) throw new Error([...new Set(problems)].join("\n"));
}

async function tryResult() {
  if (!run?.adapter) return;
  const { model, sample_prompt, instance_prompt, size } = run.settings;
  const side = size === undefined ? undefined : Number(size);
  await useSettings({
    model: `${model}`,
    prompt: `${sample_prompt ?? (run.images[0]?.caption || instance_prompt) ?? ""}`,
    loras: [{ name: run.adapter, weight: 1 }],
    width: side,
    height: side,
  });
  goTo("create");
  button("generate").focus();
  composer.requestSubmit();
}

async function deleteRun() {
  if (!run) return;
  const question = t(
    "Delete {0}, with its images and its adapter? That cannot be undone.",
    run.name,
  );
  if (!(await confirmDeletion(question))) return;
  await change(async (routes) => {
    await routes.delete();
    run = null;
    goTo("train");
  });
}

export function setUpTraining() {
  form.onchange = ({ target }) =>
    enqueue(async () => {
      if (target instanceof HTMLSelectElement) await useDefaults();
      if (run) await api.run(run.name).save(readRecipe());
    });
  // Not the form's submission: Enter in a field must not begin hours of work.
  button("start-run").onclick = () => {
    if (!form.reportValidity()) return;
    change(async (routes) => {
      await routes.save(readRecipe());
      await routes.act("start");
    });
  };
  button("stop-run").onclick = () => change((routes) => routes.act("stop"));
  button("try-run").onclick = reporting(tryResult);
  button("delete-run").onclick = deleteRun;
  button("add-images").onclick = () => input("image-files").click();
  acceptFiles(part("run"), input("image-files"), (groups) => enqueue(() => addFiles(groups)));
  whenOpened("train", (name) => enqueue(() => open(name)));
  enqueue(null);
}
