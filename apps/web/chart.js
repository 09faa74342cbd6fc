// The curves of a run: its losses above, and its learning rate below, over the same steps.

/** @import { LogRecord } from "./types.js" */
import { byId, makeSvg } from "./dom.js";
import { formatNumber, t } from "./language.js";

/** @typedef {[step: number, value: number]} Point */

const MOST_POINTS = 400;

/** In pixels: room for the labels, and the height of the rate's panel and the gap above it. */
const [LEFT, BOTTOM, RATE, GAP] = [48, 22, 40, 26];

const chart = byId("chart", SVGSVGElement);

let redraw = () => {};
new ResizeObserver(() => redraw()).observe(chart);

/**
 * @param {LogRecord[]} log
 * @param {"loss" | "lr" | "validation_loss"} key
 * @returns {Point[]}
 */
const seriesOf = (log, key) =>
  log.flatMap((record) => {
    const value = record[key];
    return typeof value === "number" ? [/** @type {Point} */ ([record.step, value])] : [];
  });

/** @param {Point[]} points */
function thinned(points) {
  const stride = Math.ceil(points.length / MOST_POINTS);
  return points.filter((_, index) => index % stride === 0 || index === points.length - 1);
}

/**
 * An exponential average over about a twentieth of the run, which starts as a plain one.
 * @param {Point[]} points
 * @param {number} steps
 * @returns {Point[]}
 */
function smoothed(points, steps) {
  let mean = 0;
  return points.map(([step, value], index) => {
    mean += (value - mean) / Math.min(index + 1, Math.max(steps / 20, 1));
    return [step, mean];
  });
}

/**
 * Round values from 0 to `most` or just beyond it, in about `count` intervals.
 * @param {number} most
 * @param {number} count
 */
function ticksTo(most, count) {
  const power = 10 ** Math.floor(Math.log10(most / count));
  const interval = power * ([1, 2, 5].find((one) => one * power * count >= most) ?? 10);
  return Array.from({ length: Math.ceil(most / interval - 1e-9) + 1 }, (_, i) => i * interval);
}

/** @param {number} value */
const labelOf = (value) =>
  value > 0 && value < 1e-3 ? Number(value.toPrecision(2)).toExponential() : formatNumber(value);

/**
 * @param {Record<string, Point[]>} curves By their classes.
 * @param {{top: number, height: number, intervals: number}} panel
 * @param {(step: number) => number} xOf
 */
function drawPanel(curves, { top, height, intervals }, xOf) {
  // One step's spike is cut off, or it would flatten the curves that matter.
  const values = Object.entries(curves).flatMap(([name, points]) =>
    name.endsWith("raw") ? [] : points.map(([, value]) => value),
  );
  const ticks = ticksTo(Math.max(0, ...values) || 1, intervals);
  /** @param {number} value */
  const yOf = (value) => top + height * Math.max(0, 1 - value / (ticks.at(-1) ?? 1));
  const rules = ticks.flatMap((tick) => [
    makeSvg("path", { class: "rule", d: `M${LEFT} ${yOf(tick)}H${chart.clientWidth}` }),
    makeSvg("text", { x: LEFT - 8, y: yOf(tick) + 4, "text-anchor": "end" }, labelOf(tick)),
  ]);
  const lines = Object.entries(curves).map(([name, points]) => {
    const isDots = name.endsWith("dots");
    const moves = points.map(
      ([step, value], i) => `${i === 0 || isDots ? "M" : "L"}${xOf(step)} ${yOf(value)}h0`,
    );
    return makeSvg("path", { class: name, d: moves.join("") });
  });
  return [...rules, ...lines];
}

/**
 * @param {LogRecord[]} log
 * @param {number} planned The steps of the whole run.
 */
export function drawChart(log, planned) {
  redraw = () => drawChart(log, planned);
  if (chart.clientWidth === 0) return;
  const steps = Math.max(planned, log.at(-1)?.step ?? 1);
  /** @param {number} step */
  const xOf = (step) => LEFT + ((chart.clientWidth - LEFT) * step) / steps;
  const raw = seriesOf(log, "loss");
  const loss = thinned(smoothed(raw, steps));
  const rate = thinned(seriesOf(log, "lr"));
  const validation = thinned(seriesOf(log, "validation_loss"));
  const initial = log[0]?.initial_validation_loss;
  if (initial !== undefined) validation.unshift([0, initial]);

  const floor = chart.clientHeight - BOTTOM;
  const losses = { "loss raw": thinned(raw), loss, validation, "validation dots": validation };
  const marks = ticksTo(steps, chart.clientWidth < 400 ? 4 : 8).filter(
    (step) => Number.isInteger(step) && step <= steps,
  );
  chart.replaceChildren(
    ...drawPanel(losses, { top: 4, height: floor - RATE - GAP - 4, intervals: 5 }, xOf),
    ...drawPanel({ rate }, { top: floor - RATE, height: RATE, intervals: 1 }, xOf),
    ...marks.map((step) => {
      const place = { x: xOf(step), y: floor + 18, "text-anchor": step < steps ? "middle" : "end" };
      return makeSvg("text", place, step.toLocaleString());
    }),
  );
  const ends = [loss[0], loss.at(-1), rate.at(-1)].map((point) => labelOf(point?.[1] ?? 0));
  chart.ariaLabel = t("The loss went from {0} to {1}. The learning rate is {2}.", ...ends);
}
