// Shows a training run as the server describes it. training.js acts on it.

/** @import { Plan, Run, RunImage, RunSummary } from "./types.js" */
import * as api from "./api.js";
import { button, byId, crossButton, make, part, reconcile, write } from "./dom.js";
import { formatBytes, formatTimeLeft, t, translated } from "./language.js";
import { lockRecipe } from "./recipe.js";

/**
 * @typedef {object} ImageActions
 * @property {(id: number, caption: string) => void} caption
 * @property {(id: number) => void} remove
 */

/** @param {RunSummary | null} run */
export const isTraining = (run) => run?.turn?.work === "training" && api.isActive(run.turn);

/** @param {RunSummary} run */
export const stepsOf = (run) => Number(run.settings.steps ?? run.turn?.plan?.steps ?? Infinity);

/** @param {RunSummary} run */
export function stateOf(run) {
  if (isTraining(run)) return run.turn?.state === "queued" ? "Waiting" : "Training";
  if (run.turn?.work === "training" && run.turn.error) return "Failed";
  if (!run.started) return "Not started";
  return run.step >= stepsOf(run) && run.adapter ? "Finished" : "Stopped";
}

/**
 * @param {Element} element
 * @param {RunSummary} run
 */
function showState(element, run) {
  element.setAttribute("data-state", stateOf(run));
  write(element, t(stateOf(run)));
}

/**
 * @param {RunSummary[]} runs
 * @param {string | undefined} open
 */
export function showRuns(runs, open) {
  const rows = reconcile(
    part("runs"),
    runs.toSorted((a, b) => a.name.localeCompare(b.name, "en", { numeric: true })),
    ({ name }) => name,
    ({ name }) => {
      const parts = [make("strong", {}, name), make("span", { className: "state" })];
      return make("li", {}, make("a", { href: `#train/${encodeURIComponent(name)}` }, ...parts));
    },
  );
  for (const [row, run] of rows) {
    for (const link of row.querySelectorAll("a")) link.ariaCurrent = `${run.name === open}`;
    for (const state of row.querySelectorAll(".state")) showState(state, run);
  }
  // The page's link leads to the run that trains, if one does.
  const training = runs.find(isTraining);
  const link = byId("train-link", HTMLAnchorElement);
  link.classList.toggle("busy", Boolean(training));
  link.hash = `train/${encodeURIComponent(training?.name ?? open ?? "")}`;
}

/**
 * @param {Run} run
 * @param {RunImage} image
 * @param {ImageActions} actions
 */
function makeTile(run, { id, name }, actions) {
  const caption = make("input", {
    type: "text",
    ariaLabel: t("Caption of {0}", name),
    onchange: () => actions.caption(id, caption.value),
  });
  return make(
    "li",
    {},
    make("img", { loading: "lazy", alt: "", src: api.run(run.name).imageUrl(id) }),
    make("span", { className: "help", title: name }, name),
    caption,
    crossButton(t("Remove {0}", name), () => actions.remove(id)),
  );
}

/**
 * @param {Run | null} run
 * @param {ImageActions} actions
 */
function showImages(run, actions) {
  const isFixed = Boolean(run?.started) || isTraining(run);
  const count = run?.images.length ?? 0;
  button("add-images").hidden = isFixed;
  write(part("images-count"), count > 1 ? t("{0} images", count) : count ? t("1 image") : "");
  if (!run) return part("dataset").replaceChildren();
  const tiles = reconcile(
    part("dataset"),
    run.images,
    ({ id }) => `${run.name}/${id}`,
    (image) => makeTile(run, image, actions),
  );
  for (const [tile, { caption }] of tiles) {
    for (const remove of tile.querySelectorAll("button")) remove.disabled = isFixed;
    for (const field of tile.querySelectorAll("input")) {
      field.defaultValue = caption; // What is being typed stays.
      field.placeholder = `${run.settings.instance_prompt ?? t("Caption")}`;
      field.disabled = isFixed;
    }
  }
}

/** @param {Plan} plan */
function planParts(plan) {
  const phases = Object.entries(plan.phase_peak_bytes).sort(([, a], [, b]) => b - a);
  const rows = phases.map(([phase, bytes]) =>
    make(
      "li",
      {},
      make("span", { className: "help" }, translated(phase)),
      make("progress", { max: plan.peak_bytes, value: bytes, ariaHidden: "true" }),
      make("span", { className: "value" }, formatBytes(bytes)),
    ),
  );
  const peak = make("strong", {}, formatBytes(plan.peak_bytes));
  const budget = t("at the peak, of {0} available", formatBytes(plan.budget_bytes));
  return [
    make("p", {}, peak, " ", make("span", { className: "help" }, budget)),
    make("ul", {}, ...rows),
    ...plan.notices.map((notice) => make("p", { className: "help" }, notice)),
  ];
}

/** @param {Run | null} run */
function showPlan(run) {
  const plan = run?.turn?.plan;
  const facts =
    plan && t("{0} weights · {1} of disk", plan.parameters, formatBytes(plan.disk_bytes));
  write(part("plan-facts"), facts ?? "");
  let note = t("Add images, and the memory is worked out before anything runs.");
  if (run?.images.length) note = run.turn?.error ? t("There is no plan.") : t("Planning…");
  if (run?.turn?.state === "queued") note = t("Waiting for the engine…");
  part("plan").replaceChildren(
    ...(plan ? planParts(plan) : [make("p", { className: "help" }, note)]),
  );
  part("memory").hidden = !plan && run !== null && stateOf(run) === "Finished";
}

/** @param {Run} run */
function showProgress(run) {
  const progress = isTraining(run) ? run.turn?.progress : null;
  const isPreparing = progress && progress.stage !== "training";
  const [done, total] = isPreparing ? [progress.done, progress.total] : [run.step, stepsOf(run)];
  const words = isPreparing
    ? [translated(progress.stage), `${done} / ${total}`]
    : [t("Step {0} of {1}", done, total)];
  if (progress?.seconds_left) words.push(formatTimeLeft(progress.seconds_left));
  write(part("run-progress"), words.join(" · "));
  byId("run-bar", HTMLProgressElement).value = done / total || 0;

  part("no-samples").hidden = run.samples.length > 0;
  reconcile(
    part("samples"),
    run.samples.toReversed(),
    (step) => `${run.name}/${step}`,
    (step) => {
      const src = api.run(run.name).sampleUrl(step);
      const parts = [
        make("img", { loading: "lazy", alt: "", src }),
        make("span", {}, t("Step {0}", step)),
      ];
      return make("li", {}, make("a", { href: src, target: "_blank" }, ...parts));
    },
  );
}

/** @param {Run | null} run */
function showButtons(run) {
  const training = isTraining(run);
  const controls = [button("stop-run"), button("try-run"), button("start-run")];
  const hadFocus = controls.some((control) => control === document.activeElement);
  button("delete-run").hidden = !run || training;
  button("stop-run").hidden = !training;
  button("try-run").hidden = training || !run?.adapter;
  button("start-run").hidden = training || (run !== null && stateOf(run) === "Finished");
  button("start-run").disabled = !run?.images.length;
  button("start-run").classList.toggle("primary", button("try-run").hidden);
  write(button("start-run"), run?.started ? t("Resume") : t("Start training"));
  if (hadFocus && !controls.some((one) => one === document.activeElement && !one.hidden)) {
    controls.find((control) => !control.hidden)?.focus();
  }
}

/**
 * @param {Run | null} run Null for one that has yet to be made.
 * @param {ImageActions} actions
 */
export function showRun(run, actions) {
  const [started, training] = [Boolean(run?.started), isTraining(run)];
  write(part("run-title"), run?.name ?? t("Teach the model a subject"));
  part("run-state").hidden = !run;
  part("name-field").hidden = Boolean(run);
  part("locked-note").hidden = !started || training;
  part("curves").hidden = part("samples-card").hidden = !started && !training;
  lockRecipe({ started, training });
  showButtons(run);
  showImages(run, actions);
  showPlan(run);
  if (!run) return;
  showState(part("run-state"), run);
  showProgress(run);
}
