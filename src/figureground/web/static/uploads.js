// Uploads new sources one at a time, each as an editable job.

import { sendRequest } from "./api.js";
import { showMessage, sleep } from "./dom.js";
import { pollServer, sendSettings, setStatus, unlistJob } from "./jobs.js";
import { MISSING_FILE, getEffectiveSettings } from "./settings.js";
import { getDraft, requestRender, selectJob, state } from "./state.js";

let lastUpload = Promise.resolve();

export const hasSuffix = (file, suffixes) => suffixes.some((suffix) => file.name.toLowerCase().endsWith(suffix));

export const isVideo = (file) => hasSuffix(file, [...state.info.video_suffixes, ".tar"]);

// Each source is {file, directory, depth}. It takes the form's settings, except those that describe one file.
export function addSources(sources, changedSettings) {
  const previousJob = state.selected;
  const jobs = sources.map(({ file, directory, depth }) => {
    const controller = new AbortController();
    const upload = { file, directory, fraction: 0, signal: controller.signal, isCancelled: false };
    upload.cancel = () => {
      upload.isCancelled = true;
      // A completed upload creates a job, so it is not aborted: the response has the id that is needed to delete it.
      if (upload.fraction < 1) controller.abort();
    };
    const kind = isVideo(file) ? "video" : "image"; // The server's answer replaces this.
    const draft = { ...getDraft(), ...changedSettings, depth: depth ?? "", start: "", end: "", prompts: "" };
    if (kind === "image") draft.predictor = "auto";
    return { name: file.name, kind, draft, upload, warnings: [] };
  });
  state.jobs.push(...jobs);
  selectJob(jobs[0]);
  const uploads = jobs.map(enqueueUpload);
  // A single invalid file leaves a message, and the page as it was. In a batch, its row names it.
  uploads[0].then((error) => {
    if (jobs.length > 1 || ![413, 422].includes(error?.status)) return;
    if (state.selected === jobs[0] && state.jobs.includes(previousJob)) selectJob(previousJob);
    unlistJob(jobs[0]);
    showMessage(error.message.includes(jobs[0].name) ? error.message : `${jobs[0].name}: ${error.message}`);
  });
}

// Resolves to the error, if the upload fails.
export function enqueueUpload(job) {
  Object.assign(job, { state: "waiting", error: null });
  requestRender();
  const upload = () =>
    uploadSource(job).catch((error) => {
      Object.assign(job, { state: "refused", error: error.message });
      return job.upload.isCancelled ? null : error;
    });
  return (lastUpload = lastUpload.then(upload).finally(requestRender));
}

async function uploadSource(job) {
  const { upload } = job;
  if (upload.isCancelled) return;
  const settings = getEffectiveSettings(job.draft, job.kind);
  if (settings.backdrop === MISSING_FILE) settings.backdrop = "";
  const onUploadProgress = (fraction) => {
    upload.fraction = fraction;
    requestRender();
  };
  job.state = "uploading";
  onUploadProgress(0);
  const fields = { file: upload.file, directory: upload.directory, editable: true };
  let status;
  try {
    status = await sendSettings("POST", "jobs", settings, fields, { onUploadProgress, signal: upload.signal });
  } catch (error) {
    if (error.status !== 429) throw error;
    job.state = "waiting";
    requestRender();
    await sleep(1000);
    return uploadSource(job);
  }
  if (upload.isCancelled) {
    await sendRequest("DELETE", `jobs/${status.id}`);
  } else {
    job.upload = null;
    setStatus(job, status);
  }
  // A poll may have listed the job before this response arrived.
  state.jobs.filter((other) => other.id === status.id && other !== job).forEach(unlistJob);
  pollServer();
}
