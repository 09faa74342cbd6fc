// One generation at a time: sending it, following it and cancelling it.

/** @import { Job, Settings } from "./types.js" */
import * as api from "./api.js";
import { button, byId, part, pause, write } from "./dom.js";
import { formatTimeLeft, t } from "./language.js";
import { announce, reporting, sentenceOf, toast } from "./messages.js";

const KEY = "sfumato.job";
const FIRST_POLL_MILLISECONDS = 40;
const POLL_MILLISECONDS = 300;
const MOST_SILENT_POLLS = 30;

/**
 * The page that a job draws on.
 * @typedef {object} Stage
 * @property {(job: Job) => void} show Called at each poll.
 * @property {(job: Job | null) => unknown} end Called last; with null if the job was lost.
 */

let isBusy = false;
let preview = { source: "", url: "" };

/** @param {Job} job */
function activityOf(job) {
  if (job.state === "queued" && job.ahead > 0) {
    const isTraining = part("train-link").classList.contains("busy");
    return isTraining ? t("Waiting until training stops") : t("Waiting: {0} ahead", job.ahead);
  }
  if (job.stage === "decoding") return t("Developing the picture");
  if (job.stage === "encoding") return t("Reading the picture");
  if (job.stage !== "sampling") return t("Preparing the model");
  const words = [t("Step {0} of {1}", Math.min(job.step + 1, job.steps), job.steps)];
  if (job.images.length > 0) words.unshift(t("Picture {0}", job.images.length + 1));
  if (job.seconds_left) words.push(formatTimeLeft(job.seconds_left));
  return words.join(" · ");
}

/**
 * An address that the browser holds, since the server drops a preview when sampling ends.
 * @param {Job} job
 */
async function fetchPreview(job) {
  if (!job.preview || job.preview === preview.source) return;
  const blob = await api.bytesOf(job.preview).catch(() => null);
  if (!blob?.size) return;
  URL.revokeObjectURL(preview.url);
  preview = { source: job.preview, url: URL.createObjectURL(blob) };
}

/**
 * Shows the job's latest preview, which clears as sampling goes on. False if it has none yet.
 * @param {HTMLImageElement} picture
 * @param {Job} job
 */
export function showPreview(picture, job) {
  if (!preview.source) return false;
  if (picture.src !== preview.url) picture.src = preview.url;
  picture.style.setProperty("--haze", `${1 - job.step / Math.max(job.steps, 1)}`);
  return true;
}

/** @param {boolean} busy */
function setBusy(busy) {
  isBusy = busy;
  if (document.activeElement === button("cancel")) button("generate").focus();
  button("generate").ariaDisabled = `${busy}`;
  button("cancel").hidden = !busy;
  part("job").hidden = !busy;
}

/**
 * @param {Job} first
 * @param {Stage} stage
 */
async function follow(first, stage) {
  let job = first;
  let silent = 0;
  preview.source = "";
  button("cancel").onclick = reporting(() => api.cancelJob(first.id));
  for (let wait = FIRST_POLL_MILLISECONDS; api.isActive(job); wait *= 1.25) {
    write(part("job-text"), activityOf(job));
    byId("job-bar", HTMLProgressElement).value = job.fraction;
    await fetchPreview(job);
    stage.show(job);
    await pause(Math.min(wait, POLL_MILLISECONDS));
    try {
      job = await api.job(job.id);
      silent = 0;
    } catch (error) {
      // A phone that slept, say. The job goes on meanwhile.
      if (!(error instanceof api.Unreachable) || ++silent > MOST_SILENT_POLLS) throw error;
    }
  }
  return job;
}

/**
 * @param {() => Promise<Job>} begin
 * @param {Stage} stage
 */
async function carryOut(begin, stage) {
  if (isBusy) return;
  write(part("job-error"), "");
  write(part("job-text"), t("Preparing the model"));
  byId("job-bar", HTMLProgressElement).value = 0;
  button("cancel").onclick = null;
  setBusy(true);
  announce(t("Generating"));
  let job = null;
  try {
    const first = await begin();
    sessionStorage.setItem(KEY, `${first.id}`);
    job = await follow(first, stage);
    for (const notice of job.notices) toast(notice);
    if (job.error) throw new Error(job.error);
    announce(job.state === "done" ? t("The picture is ready") : t("Cancelled"));
  } catch (error) {
    write(part("job-error"), sentenceOf(error));
    part("job-error").scrollIntoView({ block: "nearest" });
  }
  sessionStorage.removeItem(KEY);
  await reporting(stage.end)(job);
  setBusy(false);
}

/**
 * @param {() => Promise<Settings>} prepare
 * @param {Stage} stage
 */
export const runJob = (prepare, stage) =>
  carryOut(async () => api.startJob(await prepare()), stage);

/**
 * Picks up the job that was running when the page was reloaded.
 * @param {Stage} stage
 */
export async function resumeJob(stage) {
  const id = sessionStorage.getItem(KEY);
  if (id) await carryOut(() => api.job(id), stage);
}
