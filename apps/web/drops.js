// Files that are dropped on the page, or chosen in a dialog.

import { reporting } from "./messages.js";

/** @typedef {(files: File[]) => Promise<unknown>} Taker */

/**
 * Hands over the files of each folder together, since captions pair with images within one.
 * @param {FileSystemEntry} folder
 * @param {Taker} take
 */
async function takeFolder(folder, take) {
  const reader = /** @type {FileSystemDirectoryEntry} */ (folder).createReader();
  /** @type {() => Promise<FileSystemEntry[]>} */
  const readSome = () => new Promise((resolve, reject) => reader.readEntries(resolve, reject));
  const files = [];
  for (let some = await readSome(); some.length > 0; some = await readSome()) {
    for (const entry of some.filter(({ name }) => !name.startsWith("."))) {
      const file = /** @type {FileSystemFileEntry} */ (entry);
      if (entry.isDirectory) await takeFolder(entry, take);
      else files.push(await new Promise((resolve, reject) => file.file(resolve, reject)));
    }
  }
  if (files.length > 0) await take(files);
}

/**
 * @param {HTMLElement} area
 * @param {HTMLInputElement} chooser
 * @param {Taker} take
 */
export function acceptFiles(area, chooser, take) {
  area.ondragover = (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    area.classList.add("dropping");
  };
  area.ondragleave = () => area.classList.remove("dropping");
  area.ondrop = reporting(async (event) => {
    const items = [...(event.dataTransfer?.items ?? [])].filter(({ kind }) => kind === "file");
    if (items.length === 0) return;
    event.preventDefault();
    area.classList.remove("dropping");
    const entries = items.map((item) => item.webkitGetAsEntry());
    const loose = items.flatMap((item, i) =>
      entries[i]?.isDirectory ? [] : (item.getAsFile() ?? []),
    );
    if (loose.length > 0) await take(loose);
    for (const entry of entries) if (entry?.isDirectory) await takeFolder(entry, take);
  });
  chooser.onchange = reporting(() => {
    const files = [...(chooser.files ?? [])];
    chooser.value = "";
    return take(files);
  });
}
