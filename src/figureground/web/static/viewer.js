// Shows one frame of the selected job: the source beside the result, the intermediate maps and the timeline.

import { sendRequest } from "./api.js";
import { $, addHandler, setText, showMessage, sleep } from "./dom.js";
import { updateDraft } from "./jobs.js";
import { Loader } from "./loader.js";
import { addRenderer, isEditable, requestRender, state } from "./state.js";

const FOLLOW_INTERVAL_MILLISECONDS = 1000;

const frameLoader = new Loader((error) => state.selected && (state.selected.frameError = `The frame could not be shown. ${error.message}`));
const timelineLoader = new Loader((error) => showMessage(`The timeline could not be shown. ${error.message}`));
let playback = null;
let drawnFrame = null;

// Returns the frame on display, with its `job` and `view`; null if it is of another job than the selected one.
export function getFrame() {
  return frameLoader.value?.job === state.selected && isEditable(state.selected) ? frameLoader.value : null;
}

export function seekToFrame(index) {
  playback = null;
  Object.assign(state.selected, { frameIndex: Math.min(Math.max(index, 0), state.selected.frame_count - 1), isPositionSet: true });
  requestRender();
}

// Until the user seeks or selects, the viewer follows a running video's progress.
function followProgress(job) {
  if (state.tool !== "result") job.isPositionSet = true;
  const isSegmenting = job.state === "running" && job.stage === "segmenting";
  if (job.isPositionSet || job.latest_frame === null || (isSegmenting && performance.now() < job.nextFollowTime)) return;
  job.frameIndex = isSegmenting ? job.latest_frame : job.first_frame;
  job.nextFollowTime = performance.now() + FOLLOW_INTERVAL_MILLISECONDS;
}

function requestFrame(job) {
  const view = state.tool === "result" ? "result" : "masks";
  const index = job.frameIndex ?? 0;
  const path = `jobs/${job.id}/frames/${index}?view=${view}&maps=${$("details").open}`;
  const hasMask = job.latest_frame !== null && job.latest_frame >= index;
  frameLoader.request([path, job.revision, hasMask, job.state === "running" && job.stage === "segmenting"].join(), async () => {
    const frame = await sendRequest("GET", path);
    // Decode first, so that the images and the aspect ratio change together.
    const [before, after] = [frame.before, frame.after].map((src) => src && Object.assign(new Image(), { src }));
    await Promise.all([before.decode(), after?.decode()]);
    job.frameError = null;
    const shown = frame.framed && after ? after : before;
    return { ...frame, job, view, aspectRatio: shown.naturalWidth / shown.naturalHeight };
  });
}

function drawFrame(frame) {
  const { job, after, framed } = frame;
  const isComparing = Boolean(after) && !framed;
  $("before").src = frame.before;
  if (after) $("after").src = after;
  $("before").hidden = Boolean(after) && framed;
  $("after").hidden = !after;
  $("compare").hidden = !isComparing;
  $("canvas").classList.toggle("comparing", isComparing);
  $("canvas").style.setProperty("--aspect-ratio", frame.aspectRatio);
  // Center the split on the subject, which may be far from the center of the image.
  if (isComparing && !job.isSplitSet && !playback) job.split = 100 * frame.middle;
  setText($("frame-tag"), frame.view === "result" && !after ? "Source: no result for this frame yet" : "");
  for (const figure of $("sources").children) {
    const imageUrl = frame.maps?.[figure.dataset.map];
    figure.hidden = !imageUrl;
    if (imageUrl) figure.firstChild.src = imageUrl;
  }
}

function renderTimeline(job, frame) {
  const timelineKey = [job.id, job.revision, job.state, job.stage, Math.floor((20 * job.latest_frame) / job.frame_count)].join();
  timelineLoader.request(timelineKey, async () => {
    const entries = await sendRequest("GET", `jobs/${job.id}/timeline`);
    const points = entries.map(({ index, confidence }) => `${index},${1 - confidence}`);
    $("confidences").setAttribute("d", entries.length ? `M${entries[0].index},1 ${points.join(" ")} V1` : "");
    return new Map(entries.map((entry) => [entry.index, entry]));
  });
  const lastIndex = Math.max(job.frame_count - 1, 1);
  $("track").firstElementChild.setAttribute("viewBox", `0 0 ${lastIndex} 1`);
  $("frame").max = job.frame_count - 1;
  $("frame").value = job.frameIndex ?? 0;
  const getPosition = (seconds) => `${(100 * seconds * job.frame_rate) / lastIndex}%`;
  $("track").style.setProperty("--start", getPosition(job.draft.start));
  $("track").style.setProperty("--end", job.draft.end ? getPosition(job.draft.end) : "100%");
  setText($("play"), playback ? "Pause" : "Play");

  const entry = timelineLoader.isCurrent && timelineLoader.value.get(frame.index);
  const confidenceText = entry ? ` · confidence ${Math.round(100 * entry.confidence)}%` : "";
  $("frame-info").value = $("frame").ariaValueText = `Frame ${frame.index} · ${frame.time.toFixed(2)} s${confidenceText}`;
  setText($("selector-score"), entry ? `The selector's score is ${entry.score.toFixed(2)}, and the ${entry.predictor} prediction was used.` : "");
}

function renderViewer() {
  const job = state.selected;
  if (playback && (playback.job !== job || state.connection !== "connected")) playback = null;
  if (isEditable(job)) {
    followProgress(job);
    requestFrame(job);
  }
  const frame = getFrame();
  $("drop-zone").hidden = Boolean(job);
  $("viewer").hidden = !frame;
  if (!frame) return;
  if (frame !== drawnFrame) drawFrame((drawnFrame = frame));
  $("split").value = job.split ?? 50;
  $("canvas").style.setProperty("--split", `${$("split").value}%`);
  $("timeline").hidden = $("selector-score").hidden = job.kind !== "video";
  if (job.kind === "video") renderTimeline(job, frame);
}

// Plays the trimmed range in real time, and skips the frames that the server cannot render in time.
export async function togglePlayback() {
  const job = state.selected;
  const token = (playback = playback ? null : { job });
  const firstIndex = Math.ceil(job.draft.start * job.frame_rate);
  const endIndex = Math.min(job.draft.end ? Math.ceil(job.draft.end * job.frame_rate) : Infinity, job.frame_count);
  const startOffset = Math.max((job.frameIndex ?? 0) - firstIndex, 0);
  const startTime = performance.now();
  job.isPositionSet = true;
  requestRender();
  while (token && playback === token) {
    const offset = startOffset + Math.floor(((performance.now() - startTime) / 1000) * job.frame_rate);
    job.frameIndex = firstIndex + (offset % Math.max(endIndex - firstIndex, 1));
    requestRender();
    await sleep(1000 / Math.min(job.frame_rate, 30));
  }
}

// Both times are rounded down to a millisecond, so that the range includes exactly the frames from or up to this one.
export function trimAtFrame(field) {
  const { time, end_time } = getFrame();
  const seconds = Math.floor(1000 * (field === "start" ? time : end_time) + 1e-6) / 1000;
  const { start, end } = { ...state.selected.draft, [field]: seconds ? String(seconds) : "" };
  const isEmpty = end && Number(end) <= Number(start);
  updateDraft({ start: isEmpty && field === "end" ? "" : start, end: isEmpty && field === "start" ? "" : end });
}

addRenderer(renderViewer);
addHandler($("play"), "click", togglePlayback);
addHandler($("frame"), "input", () => seekToFrame($("frame").valueAsNumber));
addHandler($("set-start"), "click", () => trimAtFrame("start"));
addHandler($("set-end"), "click", () => trimAtFrame("end"));
addHandler($("details"), "toggle", requestRender);
addHandler($("split"), "input", () => {
  Object.assign(state.selected, { split: $("split").valueAsNumber, isSplitSet: true });
  requestRender();
});
