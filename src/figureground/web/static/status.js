// The file list, the selected job's messages, and the status bar.

import { $, addHandler, createElement, formatCount, renderChildren, setEnabled, setText, showMessage } from "./dom.js";
import { downloadAll, downloadJobs } from "./downloads.js";
import { applyChanges, cancelJob, listAutomaticChanges, removeJobs } from "./jobs.js";
import { parsePrompts } from "./prompts.js";
import { MISSING_FILE, getEffectiveSettings, isOutsideRange } from "./settings.js";
import { addRenderer, isBusy, isDownloadable, isEditable, listChanges, selectJob, state } from "./state.js";
import { enqueueUpload } from "./uploads.js";

const LOW_CONFIDENCE = 0.8;
const rows = new Map();

const lacksBackdrop = (job) => getEffectiveSettings(job.draft, job.kind).backdrop === MISSING_FILE;

// Whether the job waits for a press of Run.
function needsRun(job) {
  if (job.state === "refused") return true;
  if (!isEditable(job) || job.isSending || job.hasInvalidField || lacksBackdrop(job)) return false;
  const hasManualChanges = listChanges(job).length > listAutomaticChanges(job).length;
  return hasManualChanges || Boolean(job.rejection) || ["stopped", "failed"].includes(job.state);
}

// Returns the job's state as a label, a detail and the finished fraction, if known.
function describeState(job) {
  if (job.state === "waiting") return ["Waiting to upload"];
  if (job.state === "uploading") return ["Uploading", `${Math.round(100 * job.upload.fraction)}%`, job.upload.fraction];
  if (job.state === "refused") return ["Not uploaded"];
  if (job.state === "expired") return ["No longer on the server"];
  if (job.isSending) return ["Updating"];
  if (job.state === "queued") return ["Queued"];
  if (job.state === "running") {
    const label = job.stage === "rendering" ? "Writing the file" : "Finding the subject";
    if (job.kind === "image" || !job.done) return [label];
    return [label, job.total ? `${job.done} of ${job.total}` : `frame ${job.done}`, job.total && job.done / job.total];
  }
  if (job.state === "failed") return ["Failed"];
  if (job.state === "stopped") return ["Cancelled"];
  if (lacksBackdrop(job)) return ["Choose a background file"];
  if (job.hasInvalidField) return ["A setting is invalid"];
  if (listChanges(job).length) return [needsRun(job) ? "Changes not applied" : "Updating"];
  return [job.downloaded ? "Downloaded" : "Done", job.kind === "video" ? `· ${formatCount(job.done, "frame")}` : ""];
}

function describeWarning({ code, message, count }, job) {
  if (code === "no_subject") return `No subject was found${job.kind === "video" ? " in the video" : ""}. Choose Keep, and click it.`;
  if (code === "frames_lost" && count) return `The video is damaged: the result lacks ${formatCount(count, "frame")} that could not be read.`;
  return code === "depth_unused" ? `The depth map was not used: ${message}` : message;
}

function describeError(job) {
  if (job.state !== "failed") return job.error ?? job.frameError;
  const isOutsideTrim = ({ frame_index }) => isOutsideRange(frame_index / job.frame_rate, job.applied);
  const prompt = job.kind === "video" && job.editable && parsePrompts(job.applied).find(isOutsideTrim);
  if (prompt) return `The clicks on frame ${prompt.frame_index} are outside the trim. Clear that frame, or widen the trim.`;
  return job.error.startsWith("internal server error") ? "The server failed unexpectedly. Its log has the details." : job.error;
}

function listMessages(job) {
  if (job.state === "expired") {
    const text = `${job.name} is no longer on the server: it expired after its download, it was removed, or the server restarted. Drop the file again.`;
    return [{ className: "error", text }];
  }
  const warnings = job.warnings.map((warning) => describeWarning(warning, job));
  const hasAutomaticMask = job.state === "done" && job.kind === "image" && !job.applied.prompts;
  if (!warnings.length && hasAutomaticMask && job.confidence < LOW_CONFIDENCE) warnings.push("The model is unsure of this mask. Check it.");
  return [
    ...[job.rejection, describeError(job)].filter(Boolean).map((text) => ({ className: "error", text })),
    ...[...new Set(warnings)].map((text) => ({ className: "warning", text })),
  ];
}

function createRow(job) {
  const row = $("job-row").content.firstElementChild.cloneNode(true);
  const [selectButton, removeButton] = row.children;
  selectButton.title = selectButton.firstChild.textContent = job.name;
  removeButton.ariaLabel = `Remove ${job.name}`;
  addHandler(selectButton, "click", () => selectJob(job));
  addHandler(removeButton, "click", async () => {
    await removeJobs([job]);
    (rows.get(state.selected)?.firstChild ?? $("file")).focus();
  });
  return row;
}

function renderList() {
  for (const [job, row] of rows) {
    if (!state.jobs.includes(job) && rows.delete(job)) row.remove();
  }
  for (const job of state.jobs) {
    if (!rows.has(job)) rows.set(job, $("job-list").appendChild(createRow(job)));
    const row = rows.get(job);
    const [label, detail = ""] = describeState(job);
    const tone = listMessages(job)[0]?.className;
    row.className = tone === "error" ? "failed" : (tone ?? "");
    setText(row.querySelector("span"), `${label} ${tone === "warning" && !isBusy(job) ? "· check it" : detail}`.trim());
    if (job === state.selected && row.firstChild.ariaCurrent !== "true") row.scrollIntoView({ block: "nearest", inline: "nearest" });
    row.firstChild.ariaCurrent = String(job === state.selected);
  }
  const readyCount = state.jobs.filter(isDownloadable).length;
  const countText = readyCount === state.jobs.length ? readyCount : `${readyCount} of ${state.jobs.length}`;
  $("list-actions").hidden = state.jobs.length < 2;
  setText($("download-all"), `${state.isWaitingForAll ? "Waiting for all" : "Download ZIP"} (${countText})`);
  setEnabled($("download-all"), !state.isWaitingForAll);
}

function renderStatusBar() {
  const job = state.selected;
  renderChildren($("job-messages"), job ? listMessages(job) : [], ({ className, text }) => createElement("li", { className }, text));
  $("job").hidden = !job;
  if (!job) return;
  const [label, detail = "", fraction] = describeState(job);
  setText($("name"), job.name);
  setText($("state"), label);
  setText($("count"), job.state === "done" && job.warnings.length ? `${detail} · ${formatCount(job.warnings.length, "warning")}` : detail);
  $("progress").hidden = !isBusy(job) && label !== "Updating";
  if (fraction) $("progress").value = fraction;
  else $("progress").removeAttribute("value");

  const focusedButton = $("job").contains(document.activeElement) && document.activeElement;
  const hasFailed = job.rejection || (["failed", "refused"].includes(job.state) && !listChanges(job).length);
  setText($("run"), hasFailed ? "Try again" : job.kind === "video" ? "Run the video" : "Apply");
  $("cancel").hidden = !isBusy(job);
  $("run").hidden = !needsRun(job);
  $("download").hidden = needsRun(job) || job.state === "expired";
  setEnabled($("download"), isDownloadable(job));
  if (focusedButton.hidden) $($("run").hidden ? "download" : "run").focus();
}

addRenderer(renderList);
addRenderer(renderStatusBar);
addHandler($("cancel"), "click", () => cancelJob(state.selected));
addHandler($("run"), "click", () => {
  showMessage("");
  state.tool = "result";
  return state.selected.upload ? enqueueUpload(state.selected) : applyChanges(state.selected);
});
addHandler($("download"), "click", () => downloadJobs([state.selected], false));
addHandler($("download-all"), "click", downloadAll);
addHandler($("remove-all"), "click", () => removeJobs([...state.jobs]));
