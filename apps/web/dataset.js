// Uploading dropped images and their caption files, by the rules of a folder of training data.

/** @import { Run } from "./types.js" */
import * as api from "./api.js";
import { formatBytes, t } from "./language.js";
import { sentenceOf } from "./messages.js";

const CAPTION = /\.(txt|caption)$/i;
const TABLE = /\.(jsonl|csv|tsv)$/i;
const LITTER = /^\.|^(thumbs\.db|desktop\.ini)$|\.npz$/i;

const MOST_IMAGE_BYTES = 32 << 20;
const MOST_CAPTION_FILE_BYTES = 1 << 20;

/** @param {File[]} files */
function sortFiles(files) {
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
function describes(caption, imageName) {
  const stem = caption.name.replace(CAPTION, "");
  return stem === imageName || stem === imageName.replace(/\.[^.]*$/, "");
}

/**
 * The first line of a caption file.
 * @param {File} file
 */
async function readCaption(file) {
  const refusal = new Error(t("{0} is not a caption in UTF-8: save it as UTF-8 text.", file.name));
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

/**
 * Adds the files of one folder to a run, and gives a sentence for each that it could not.
 * @param {Run} before
 * @param {File[]} files
 * @param {(run: Run) => void} onImage Told as each arrives.
 */
export async function upload(before, files, onImage) {
  const { images, captions, tables } = sortFiles(files);
  const routes = api.run(before.name);
  const problems = tables.map(({ name }) =>
    t("{0} was left out: give captions as .txt files.", name),
  );
  /** @param {() => Promise<unknown>} action */
  const attempt = (action) =>
    action().catch((error) => {
      if (error instanceof api.Unreachable) throw error;
      problems.push(sentenceOf(error));
    });

  // A caption goes to the images that came with it, or to any if it came alone.
  let candidates = images.length === 0 ? before.images : [];
  for (const file of images) {
    await attempt(async () => {
      const limit = formatBytes(MOST_IMAGE_BYTES);
      if (file.size > MOST_IMAGE_BYTES)
        throw new Error(t("{0} is larger than {1}.", file.name, limit));
      const run = await routes.addImage(file);
      candidates = run.images.slice(before.images.length);
      onImage(run);
    });
  }
  for (const file of captions) {
    const owners = candidates.filter(({ name }) => describes(file, name));
    if (owners.length === 0) problems.push(t("{0} has no image of the same name.", file.name));
    for (const { id } of owners)
      await attempt(async () => routes.caption(id, await readCaption(file)));
  }
  return problems;
}
