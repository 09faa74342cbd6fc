// The server's routes. A refusal is thrown as an Error with the server's sentence.

/** @import * as Api from "./types.js" */
import { t } from "./language.js";

/** The server did not answer at all, so asking again may help. */
export class Unreachable extends Error {}

/**
 * @param {string} method
 * @param {string} url
 * @param {object} [body] A Blob goes as it is, and anything else as JSON.
 */
async function send(method, url, body) {
  const isBytes = body instanceof Blob;
  const reply = await fetch(url, {
    method,
    body: isBytes ? body : JSON.stringify(body),
    headers: body ? { "Content-Type": `application/${isBytes ? "octet-stream" : "json"}` } : {},
  }).catch(() => {
    throw new Unreachable(t("The server does not answer. Is it still running?"));
  });
  if (reply.ok) return reply;
  const refusal = await reply.json().catch(() => null);
  throw new Error(refusal?.error?.message ?? `${reply.status} ${reply.statusText}`);
}

/** @type {<Reply>(method: string, url: string, body?: object) => Promise<Reply>} */
const ask = async (method, url, body) => (await send(method, url, body)).json();

/** @param {Record<string, string | number | null>} values Null is left out. */
function query(values) {
  const given = Object.entries(values).filter(([, value]) => value !== null);
  return `?${new URLSearchParams(given.map(([name, value]) => [name, `${value}`]))}`;
}

/** @type {(url: string) => Promise<Blob>} */
export const bytesOf = async (url) => (await send("GET", url)).blob();

/** @type {() => Promise<Api.Catalog>} */
export const catalog = () => ask("GET", "/api/catalog");

/** @type {(model: string) => Promise<Api.Defaults>} */
export const defaults = (model) => ask("GET", `/api/defaults${query({ model })}`);

/** @type {(model: string) => Promise<Api.Hints>} */
export const hints = (model) => ask("GET", `/api/hints${query({ model })}`);

/** @type {(picture: Api.Picture) => Promise<Api.Settings>} */
export const settingsOf = (picture) => ask("POST", "/api/parameters", { text: picture.parameters });

/** @type {(settings: Api.Settings) => Promise<Api.Job>} */
export const startJob = (settings) => ask("POST", "/api/jobs", settings);

/** @type {(id: Api.Job["id"]) => Promise<Api.Job>} */
export const job = (id) => ask("GET", `/api/jobs/${id}`);

/** @type {(id: Api.Job["id"]) => Promise<Api.Job>} */
export const cancelJob = (id) => ask("DELETE", `/api/jobs/${id}`);

/** @type {(which: {before?: number | null, count?: number, search?: string}) => Promise<Api.GalleryPage>} */
export const gallery = (which) => ask("GET", `/api/gallery${query(which)}`);

/** @type {(picture: Api.Picture) => Promise<unknown>} */
export const deletePicture = (picture) => ask("DELETE", picture.url);

/** @type {() => Promise<Api.RunSummary[]>} */
export const runs = () => ask("GET", "/api/runs");

/** @type {(name: string, recipe: Api.Recipe) => Promise<Api.Run>} */
export const createRun = (name, recipe) => ask("POST", `/api/runs${query({ name })}`, recipe);

/**
 * The routes of one training run.
 * @param {string} name
 */
export function run(name) {
  const url = `/api/runs/${encodeURIComponent(name)}`;
  // A name or an id can be used again after a deletion, and a page keeps images by their address.
  const fresh = () => query({ at: Date.now() });
  return {
    /** @type {() => Promise<Api.Run>} */
    read: () => ask("GET", url),
    /** @type {(recipe: Api.Recipe) => Promise<Api.Run>} */
    save: (recipe) => ask("PUT", url, recipe),
    /** @type {() => Promise<unknown>} */
    delete: () => ask("DELETE", url),
    /** @type {(action: "plan" | "start" | "stop") => Promise<Api.Run>} */
    act: (action) => ask("POST", `${url}/${action}`, {}),
    /** @type {(after: number) => Promise<Api.LogRecord[]>} */
    log: (after) => ask("GET", `${url}/log${query({ after })}`),
    /** @type {(file: File) => Promise<Api.Run>} */
    addImage: (file) => ask("POST", `${url}/images${query({ name: file.name })}`, file),
    /** @type {(id: number, caption: string) => Promise<Api.Run>} */
    caption: (id, caption) => ask("PUT", `${url}/images/${id}`, { caption }),
    /** @type {(id: number) => Promise<Api.Run>} */
    removeImage: (id) => ask("DELETE", `${url}/images/${id}`),
    /** @type {(id: number) => string} */
    imageUrl: (id) => `${url}/images/${id}${fresh()}`,
    /** @type {(step: number) => string} */
    sampleUrl: (step) => `${url}/samples/${step}${fresh()}`,
  };
}

/** @param {{state: Api.State} | null} task */
export const isActive = (task) => task?.state === "queued" || task?.state === "running";
