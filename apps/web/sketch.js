// What is to be edited, as values that never change, so that undoing is going back to one.

/**
 * @typedef {{x: number, y: number}} Point In shares of the picture's width and height.
 * @typedef {{points: Point[], size: number, erases: boolean}} Stroke
 *   Its size is a share of the picture's longer side.
 * @typedef {{blob: Blob, url: string, width: number, height: number}} Source
 * @typedef {{source: Source, strokes: Stroke[], margins: number[]}} Sketch
 *   The margins are left, top, right and bottom, in pixels.
 */

export const NO_MARGINS = [0, 0, 0, 0];

/** The mask's longer side. The server scales it to the picture. */
const MASK_SIDE = 1024;

const MOST_UNDOS = 200;

export class History {
  /** @type {Sketch[]} */
  #sketches = [];
  #at = -1;

  get current() {
    return this.#sketches[this.#at];
  }

  /** @param {Sketch} sketch */
  push(sketch) {
    const before = this.#sketches;
    this.#sketches = [...before.slice(0, this.#at + 1), sketch].slice(-MOST_UNDOS);
    this.#at = this.#sketches.length - 1;
    const kept = new Set(this.#sketches.map(({ source }) => source));
    for (const { source } of before) if (!kept.has(source)) URL.revokeObjectURL(source.url);
  }

  /** @param {number} steps Back, if negative. */
  canMove(steps) {
    return this.#at + steps in this.#sketches;
  }

  /** @param {number} steps */
  move(steps) {
    if (this.canMove(steps)) this.#at += steps;
  }
}

/** @param {HTMLCanvasElement} canvas */
function penOf(canvas) {
  const pen = canvas.getContext("2d");
  if (!pen) throw new Error("the browser gives no canvas to draw on");
  return pen;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Stroke} stroke
 * @param {string} colour
 */
export function paintStroke(canvas, { points, size, erases }, colour) {
  const pen = penOf(canvas);
  pen.globalCompositeOperation = erases ? "destination-out" : "source-over";
  pen.strokeStyle = colour;
  pen.lineWidth = size * MASK_SIDE;
  pen.lineCap = pen.lineJoin = "round";
  pen.beginPath();
  for (const { x, y } of points) {
    pen.lineTo(x * canvas.width, y * canvas.height);
    pen.lineTo(x * canvas.width + 0.01, y * canvas.height); // A line of no length is not drawn.
  }
  pen.stroke();
}

/**
 * @param {HTMLCanvasElement} canvas It takes the picture's shape, and is clear where not painted.
 * @param {Sketch} sketch
 * @param {string} colour
 */
export function paintMask(canvas, { source, strokes }, colour) {
  const scale = MASK_SIDE / Math.max(source.width, source.height);
  canvas.width = Math.max(1, Math.round(source.width * scale));
  canvas.height = Math.max(1, Math.round(source.height * scale));
  for (const stroke of strokes) paintStroke(canvas, stroke, colour);
}

/**
 * The share of a mask that is painted, to within a coarse copy of it.
 * @param {HTMLCanvasElement} canvas
 */
export function paintedShare(canvas) {
  const side = 128;
  const pen = penOf(Object.assign(document.createElement("canvas"), { width: side, height: side }));
  pen.drawImage(canvas, 0, 0, side, side);
  const { data } = pen.getImageData(0, 0, side, side);
  return data.filter((value, index) => index % 4 === 3 && value > 127).length / side ** 2;
}

/**
 * As the server takes it: opaque, and white where the picture is repainted.
 * @param {Sketch} sketch
 */
export function maskFileOf(sketch) {
  const canvas = document.createElement("canvas");
  paintMask(canvas, sketch, "white");
  const pen = penOf(canvas);
  pen.globalCompositeOperation = "destination-over";
  pen.fillRect(0, 0, canvas.width, canvas.height);
  return canvas.toDataURL();
}

/**
 * The size of the result.
 * @param {Sketch} sketch
 */
export function extendedSize({ source, margins: [left = 0, top = 0, right = 0, bottom = 0] }) {
  return { width: left + source.width + right, height: top + source.height + bottom };
}
