// Files that are dropped on the page, or chosen in a dialog.

import { reporting } from "./messages.js";

/**
 * @param {FileSystemEntry} folder
 * @returns {Promise<File[][]>} A group for it, and for each folder within.
 */
async function readFolder(folder) {
  const reader = /** @type {FileSystemDirectoryEntry} */ (folder).createReader();
  /** @type {() => Promise<FileSystemEntry[]>} */
  const readSome = () => new Promise((resolve, reject) => reader.readEntries(resolve, reject));
  /** @type {File[]} */
  const files = [];
  const groups = [files];
  for (let some = await readSome(); some.length > 0; some = await readSome()) {
    for (const entry of some.filter(({ name }) => !name.startsWith("."))) {
      const file = /** @type {FileSystemFileEntry} */ (entry);
      if (entry.isDirectory) groups.push(...(await readFolder(entry)));
      else files.push(await new Promise((resolve, reject) => file.file(resolve, reject)));
    }
  }
  return groups;
}

/**
 * @param {HTMLElement} area
 * @param {HTMLInputElement} chooser
 * @param {(groups: File[][]) => Promise<unknown>} take Gets the files of each folder together.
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
    const loose = [];
    const folders = [];
    for (const item of items) {
      const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
      if (entry?.isDirectory) folders.push(readFolder(entry));
      else if (file) loose.push(file);
    }
    await take([loose, ...(await Promise.all(folders)).flat()]);
  });
  chooser.onchange = reporting(() => {
    const files = [...(chooser.files ?? [])];
    chooser.value = "";
    return take([files]);
  });
}
