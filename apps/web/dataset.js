// Pairing dropped images with their caption files, by the rules of a folder of training data.

import { t } from "./language.js";

const CAPTION = /\.(txt|caption)$/i;
const TABLE = /\.(jsonl|csv|tsv)$/i;
const LITTER = /^\.|^(thumbs\.db|desktop\.ini)$|\.npz$/i;

export const MOST_IMAGE_BYTES = 32 << 20;
const MOST_CAPTION_FILE_BYTES = 1 << 20;

/** @param {File[]} files */
export function sortFiles(files) {
  const wanted = files
    .filter(({ name }) => !LITTER.test(name))
    .sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  return {
    captions: wanted.filter(({ name }) => CAPTION.test(name)),
    tables: wanted.filter(({ name }) => TABLE.test(name)),
    images: wanted.filter(({ name }) => !CAPTION.test(name) && !TABLE.test(name)),
  };
}

/**
 * Whether a caption file belongs to an image: a.txt and a.png.txt both do to a.png.
 * @param {File} caption
 * @param {string} imageName
 */
export function describes(caption, imageName) {
  const stem = caption.name.replace(CAPTION, "");
  return stem === imageName || stem === imageName.replace(/\.[^.]*$/, "");
}

/**
 * The first line of a caption file.
 * @param {File} file
 */
export async function readCaption(file) {
  const refusal = new Error(t("{0} is no caption in UTF-8 text.", file.name));
  if (file.size > MOST_CAPTION_FILE_BYTES) throw refusal;
  const bytes = await file.arrayBuffer();
  let text;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw refusal;
  }
  if (text.includes("\0")) throw refusal;
  return text.trim().split(/[\r\n]/)[0] ?? "";
}
