// Keeps the job list in step with the server, and sends changes of settings, cancellations and removals.

import { sendRequest } from "./api.js";
import { askQuestion, formatCount } from "./dom.js";
import { MISSING_FILE, OUTPUT_FIELDS, createDraft, getEffectiveSettings, getFormatField, listDifferences, parseSettings, pickFields } from "./settings.js";
import { addRenderer, isBusy, isEditable, listChanges, requestRender, selectJob, state } from "./state.js";

const BUSY_POLL_MILLISECONDS = 300;
const IDLE_POLL_MILLISECONDS = 3000;
const APPLY_DELAY_MILLISECONDS = 400;

let pollTimer = null;
let pollCount = 0;

// Fetches the job list now and then periodically. The response to an earlier call is discarded as outdated.
export async function pollServer() {
  const pollNumber = ++pollCount;
  clearTimeout(pollTimer);
  try {
    const info = state.connection === "connected" ? state.info : await sendRequest("GET", "info");
    const statuses = await sendRequest("GET", "jobs");
    if (pollNumber !== pollCount) return;
    Object.assign(state, { info, connection: "connected" });
    state.draft.model ||= info.models[0];
    mergeStatuses(statuses);
  } catch (error) {
    if (pollNumber !== pollCount) return;
    state.connection = error.status === 401 ? "unauthorized" : "unreachable";
  }
  requestRender();
  const isActive = state.connection === "connected" && state.jobs.some(isBusy);
  pollTimer = setTimeout(pollServer, isActive ? BUSY_POLL_MILLISECONDS + state.jobs.length : IDLE_POLL_MILLISECONDS);
}

function mergeStatuses(statuses) {
  const unlistedJobs = new Map(state.jobs.filter((job) => job.id).map((job) => [job.id, job]));
  for (const status of statuses) {
    let job = unlistedJobs.get(status.id);
    unlistedJobs.delete(status.id);
    if (!job) state.jobs.push((job = {}));
    if (job.isSending) continue;
    // Adopt the settings of a new job, or those that another tab sent.
    if (job.revision !== status.revision && !listChanges(job).length) job.draft = createDraft(status);
    setStatus(job, status);
  }
  for (const job of unlistedJobs.values()) job.state = "expired";
  if (!state.selected) selectJob(state.jobs.find((job) => job.id === sessionStorage.job) ?? state.jobs.at(-1) ?? null);
}

export function setStatus(job, status) {
  Object.assign(job, status, { applied: parseSettings(status) });
}

// Sends `settings` and any `extraFields` as a multipart form, and returns the job's status.
export async function sendSettings(method, path, settings, extraFields = {}, requestOptions = {}) {
  const { backdrop, ...fields } = settings;
  if (backdrop?.id && state.jobs.some((job) => isEditable(job) && job.backdrop?.id === backdrop.id)) {
    fields.backdrop_id = backdrop.id;
  } else if (backdrop !== undefined) {
    if (backdrop && !(backdrop instanceof File)) throw new Error("Choose the background file again.");
    fields.backdrop = backdrop;
  }
  const body = new FormData();
  for (const [field, value] of Object.entries({ ...fields, ...extraFields })) body.set(field, value);
  const byteCount = [...body.values()].reduce((total, value) => total + (value.size ?? 0), 0);
  if (byteCount > state.info.limits.max_upload * 1e6) {
    throw Object.assign(new Error(`The upload exceeds this server's limit of ${state.info.limits.max_upload} MB.`), { status: 413 });
  }
  const status = await sendRequest(method, path, { body, timeout: 0, ...requestOptions });
  for (const field of ["depth", "backdrop"]) {
    if (settings[field] instanceof File) settings[field].id = status[field].id;
  }
  return status;
}

// Sends the changed ones of `fields`, after any earlier request for this job. Without changes, this restarts the job.
export function applyChanges(job, fields) {
  const sendChanges = async () => {
    const changes = pickFields(getEffectiveSettings(job.draft, job.kind), listChanges(job, fields));
    if (changes.backdrop === MISSING_FILE) return;
    Object.assign(job, { isSending: true, rejection: null });
    requestRender();
    try {
      setStatus(job, await sendSettings("PATCH", `jobs/${job.id}`, changes));
    } catch (error) {
      job.rejection = `The change was not applied. ${error.message}`;
    }
    job.isSending = false;
    requestRender();
    pollServer();
  };
  return (job.lastRequest = Promise.resolve(job.lastRequest).then(sendChanges));
}

// Lists the changes that are sent without a press of Run: those that restart no video, and no unfinished selection.
export function listAutomaticChanges(job) {
  if (job.kind === "video") return ["stopped", "failed"].includes(job.state) ? [] : listChanges(job, OUTPUT_FIELDS);
  const isSelecting = job === state.selected && state.tool !== "result";
  return listChanges(job).filter((field) => field !== "prompts" || !isSelecting);
}

// Sends each job's automatic changes once its draft has been unchanged for a moment.
function scheduleChanges() {
  const isReady = (job) => !job.isSending && !job.rejection && !job.hasInvalidField && listAutomaticChanges(job).length;
  for (const job of state.jobs.filter(isReady)) {
    job.applyTimer ??= setTimeout(() => {
      job.applyTimer = null;
      if (isReady(job) && !state.isApplyingToAll) applyChanges(job, listAutomaticChanges(job));
    }, APPLY_DELAY_MILLISECONDS);
  }
}

export function updateDraft(changes, job = state.selected) {
  Object.assign((job ?? state).draft, changes);
  if (job) {
    clearTimeout(job.applyTimer);
    job.applyTimer = job.rejection = null;
  }
  requestRender();
}

// Lists the jobs whose output settings differ from the form's.
export function listJobsWithOtherOutput() {
  if (!isEditable(state.selected)) return [];
  return state.jobs.filter((job) => {
    if (!job.upload && !isEditable(job)) return false;
    const fields = OUTPUT_FIELDS.filter((field) => !field.endsWith("format") || field === getFormatField(job.kind));
    const [own, selected] = [job, state.selected].map(({ draft }) => getEffectiveSettings(draft, job.kind));
    return listDifferences(own, selected, fields).length;
  });
}

export async function applyOutputToAll() {
  const jobs = listJobsWithOtherOutput();
  for (const job of jobs) Object.assign(job.draft, pickFields(state.selected.draft, OUTPUT_FIELDS));
  // In sequence, so that a background file is uploaded once.
  state.isApplyingToAll = true;
  for (const job of [state.selected, ...jobs]) {
    const fields = listAutomaticChanges(job);
    if (fields.length) await applyChanges(job, fields);
  }
  state.isApplyingToAll = false;
  requestRender();
}

export async function cancelJob(job) {
  if (job.upload || !job.editable) return removeJobs([job]);
  try {
    setStatus(job, await sendRequest("POST", `jobs/${job.id}/stop`));
  } catch (error) {
    throw new Error(`Cancel failed, and ${job.name} may still be running. ${error.message}`);
  } finally {
    pollServer();
  }
}

// Asks first if that would delete a result that was not downloaded, or the work towards one.
export async function removeJobs(jobs) {
  const unsavedJobs = jobs.filter((job) => job.id && !["expired", "failed"].includes(job.state) && !job.downloaded);
  const subject = unsavedJobs.length === 1 ? `The result for ${unsavedJobs[0].name} has` : `${formatCount(unsavedJobs.length, "result")} have`;
  if (unsavedJobs.length && !(await askQuestion(`${subject} not been downloaded. Remove anyway?`, { remove: "Remove" }))) return;
  for (const job of jobs) {
    job.upload?.cancel();
    try {
      if (job.id && job.state !== "expired") await sendRequest("DELETE", `jobs/${job.id}`);
    } catch (error) {
      if (error.status !== 404) throw new Error(`${job.name} was not removed. ${error.message}`);
    }
    unlistJob(job);
    pollServer();
  }
}

export function unlistJob(job) {
  const index = state.jobs.indexOf(job);
  if (index >= 0) state.jobs.splice(index, 1);
  if (job === state.selected) selectJob(state.jobs[index] ?? state.jobs.at(-1) ?? null);
  requestRender();
}

addRenderer(scheduleChanges);
