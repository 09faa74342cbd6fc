// Painting a mask with a mouse, a finger, a pen or the keyboard.

/** @import { Point, Stroke } from "./sketch.js" */
import { button, byId, clamp, input, part } from "./dom.js";
import { paintStroke } from "./sketch.js";

export const MASK_COLOUR = "#b01fe0";

/** @type {Record<string, [number, number]>} */
export const ARROWS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

/** A share of the picture's side. */
const KEY_STEP = 1 / 32;

export const canvas = byId("mask", HTMLCanvasElement);
const surface = part("surface");
const sizeField = input("brush-size");

/** @type {Point} */
let at = { x: 0.5, y: 0.5 };
let erases = false;

/** @type {Stroke | null} */
let stroke = null;

const size = () => sizeField.valueAsNumber / 100;

export function showBrush() {
  const width = (size() * Math.max(canvas.width, canvas.height)) / canvas.width;
  Object.assign(part("brush").style, {
    left: `${100 * at.x}%`,
    top: `${100 * at.y}%`,
    width: `${100 * width}%`,
  });
}

/** @param {Point} point */
function moveTo(point) {
  if (stroke) {
    stroke.points.push(point);
    paintStroke(canvas, { ...stroke, points: [at, point] }, MASK_COLOUR);
  }
  at = point;
  showBrush();
}

function press() {
  stroke ??= { points: [], size: size(), erases };
  moveTo(at);
}

/** @param {boolean} erasing */
function chooseTool(erasing) {
  erases = erasing;
  button("tool-brush").ariaPressed = `${!erasing}`;
  button("tool-eraser").ariaPressed = `${erasing}`;
}

/** @param {PointerEvent} event */
function pointOf({ clientX, clientY }) {
  const box = surface.getBoundingClientRect();
  return { x: (clientX - box.left) / box.width, y: (clientY - box.top) / box.height };
}

/** @param {(stroke: Stroke) => void} onStroke Told of each stroke as it ends. */
export function setUpBrush(onStroke) {
  const lift = () => {
    const ended = stroke;
    stroke = null;
    if (ended) onStroke(ended);
  };
  button("tool-brush").onclick = () => chooseTool(false);
  button("tool-eraser").onclick = () => chooseTool(true);
  sizeField.oninput = showBrush;

  surface.onpointerdown = (event) => {
    if (!event.isPrimary || event.button !== 0) return;
    surface.setPointerCapture(event.pointerId);
    moveTo(pointOf(event));
    press();
  };
  surface.onpointermove = (event) => {
    if (event.isPrimary) moveTo(pointOf(event));
  };
  surface.onpointerup = surface.onpointercancel = surface.onblur = lift;

  surface.onkeyup = (event) => {
    if (event.key === "Shift") lift();
  };
  surface.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const arrow = ARROWS[event.key];
    if (arrow) {
      if (event.shiftKey) press();
      const [x, y] = [at.x + arrow[0] * KEY_STEP, at.y + arrow[1] * KEY_STEP];
      moveTo({ x: clamp(x, 0, 1), y: clamp(y, 0, 1) });
    } else if (event.key === " ") {
      press();
      lift();
    } else if (event.key === "[" || event.key === "]") {
      sizeField.stepUp(event.key === "]" ? 2 : -2);
      showBrush();
    } else if (event.key === "b" || event.key === "e") {
      chooseTool(event.key === "e");
    } else {
      return;
    }
    event.preventDefault();
  };
}
