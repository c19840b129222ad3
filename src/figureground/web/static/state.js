// The page's state. After changing it, call `requestRender`.
//
// A job is the server's status, and:
//   applied    the settings that the server has
//   draft      the settings that the form shows
//   rejection  why the server did not accept the draft
//   upload     until the server has the job: its file and progress. `state` is then "uploading", "waiting" or "refused".
// A job that the server no longer has is in the state "expired".

import { DEFAULT_SETTINGS, getEffectiveSettings, listDifferences } from "./settings.js";

export const state = {
  info: null,
  connection: "connecting", // or "connected", "unreachable", "unauthorized"
  jobs: [],
  selected: null,
  draft: { ...DEFAULT_SETTINGS }, // The form's settings while no job is selected.
  heldDepth: null, // A depth map that was dropped before its image.
  tool: "result",
};

const renderers = [];
let isRenderRequested = false;

export function addRenderer(renderer) {
  renderers.push(renderer);
}

export function requestRender() {
  if (isRenderRequested) return;
  isRenderRequested = true;
  queueMicrotask(() => {
    isRenderRequested = false;
    for (const renderer of renderers) renderer();
  });
}

export function selectJob(job) {
  if (job !== state.selected) state.tool = "result";
  if (!job && state.selected) state.draft = { ...state.selected.draft, depth: "", start: "", end: "", prompts: "" };
  state.selected = job;
  requestRender();
}

export const getDraft = () => (state.selected ?? state).draft;

export const isEditable = (job) => Boolean(job?.editable) && job.state !== "expired";

export const isBusy = (job) => ["waiting", "uploading", "queued", "running"].includes(job.state);

// Lists those of `fields` in which the job's result and the form disagree.
export function listChanges(job, fields) {
  return isEditable(job) ? listDifferences(getEffectiveSettings(job.draft, job.kind), job.applied, fields) : [];
}

export const isDownloadable = (job) => job.state === "done" && !job.isSending && !listChanges(job).length;
