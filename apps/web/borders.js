// Extending a picture: a handle on each side, to drag or to move with the arrow keys, and a field.

/** @import { Sketch } from "./sketch.js" */
import { ARROWS } from "./brush.js";
import { clamp, fitFrame, part } from "./dom.js";
import { extendedSize } from "./sketch.js";

/** In pixels. Models draw in squares of 8. */
const STEP = 8;
const MOST = 4096;

/** @type {[number, number][]} Which way each margin grows. */
const OUTWARDS = [
  [-1, 0],
  [0, -1],
  [1, 0],
  [0, 1],
];

const handles = [...part("handles").querySelectorAll("div")];
const fields = [...part("margins").querySelectorAll("input")];

/** @param {Sketch} sketch */
export function showBorders(sketch) {
  const { source, margins } = sketch;
  const [left = 0, top = 0] = margins;
  const { width, height } = extendedSize(sketch);
  fitFrame(part("sheet"), width, height, 7);
  Object.assign(part("original").style, {
    left: `${(100 * left) / width}%`,
    top: `${(100 * top) / height}%`,
    width: `${(100 * source.width) / width}%`,
    height: `${(100 * source.height) / height}%`,
  });
  for (const [side, field] of fields.entries()) field.value = `${margins[side]}`;
  for (const [side, handle] of handles.entries()) handle.ariaValueNow = `${margins[side]}`;
}

/**
 * @param {() => Sketch | undefined} current
 * @param {(sketch: Sketch) => void} commit
 */
export function setUpBorders(current, commit) {
  for (const [side, [outX, outY]] of OUTWARDS.entries()) {
    const [handle, field] = [handles[side], fields[side]];
    if (!handle || !field) continue;
    handle.ariaValueMax = `${MOST}`;

    /** @type {(sketch: Sketch, pixels: number) => Sketch} */
    const grown = (sketch, pixels) => {
      const margin = clamp(Math.round((sketch.margins[side] ?? 0) + pixels), 0, MOST);
      return { ...sketch, margins: sketch.margins.with(side, margin) };
    };
    /** @param {number} pixels */
    const grow = (pixels) => {
      const sketch = current();
      const next = sketch && grown(sketch, pixels);
      if (next && next.margins[side] !== sketch.margins[side]) commit(next);
    };

    field.onchange = () => grow((field.valueAsNumber || 0) - (current()?.margins[side] ?? 0));
    handle.onkeydown = (event) => {
      const [x, y] = ARROWS[event.key] ?? [0, 0];
      if (x === 0 && y === 0) return;
      event.preventDefault();
      grow((x * outX + y * outY) * STEP * (event.shiftKey ? 8 : 1));
    };
    handle.onpointerdown = (start) => {
      const sketch = current();
      if (!sketch) return;
      // The sheet is refitted as it grows, so a drag is measured at the scale where it began.
      const scale = sketch.source.width / part("original").clientWidth;
      let pixels = 0;
      handle.setPointerCapture(start.pointerId);
      handle.onpointermove = ({ clientX, clientY }) => {
        const distance = (clientX - start.clientX) * outX + (clientY - start.clientY) * outY;
        pixels = STEP * Math.round((distance * scale) / STEP);
        showBorders(grown(sketch, pixels));
      };
      handle.onpointerup = handle.onpointercancel = () => {
        handle.onpointermove = handle.onpointerup = handle.onpointercancel = null;
        grow(pixels);
      };
    };
  }
}
