// The Keep and Remove tools: the toolbar, each instance's mask, and the markers of its prompts.

import { sendRequest } from "./api.js";
import { $, addHandler, createElement, renderChildren, setEnabled, setText, showMessage } from "./dom.js";
import { listenForGestures } from "./gestures.js";
import { Loader } from "./loader.js";
import { addGesture, addInstance, parsePrompts, redoPrompts, setPrompts, undoPrompts } from "./prompts.js";
import { isOutsideRange } from "./settings.js";
import { addRenderer, listChanges, requestRender, state } from "./state.js";
import { getFrame, seekToFrame } from "./viewer.js";

const MAX_STROKE_POINT_COUNT = 6;
const KEYBOARD_HINT = "Arrows move the cursor, Enter clicks, and Space starts and ends a drag.";

const maskLoader = new Loader((error) => showMessage(`The selection could not be previewed. ${error.message}`));
const getActiveId = () => state.selected.activeInstanceId ?? 1;
const formatPercent = (fraction) => `${100 * fraction}%`;

function createColored(tag, instanceId, properties, style = {}, ...children) {
  const element = createElement(tag, properties, ...children);
  element.style.setProperty("--color", state.info.instance_colors[instanceId - 1]);
  Object.assign(element.style, style);
  return element;
}

export function setTool(tool) {
  state.tool = tool;
  requestRender();
}

// Requests the masks of this frame's prompts. Without prompts, the request encodes the frame ahead of the first click.
function requestMasks(frame, framePrompts) {
  const { model, threshold } = frame.job.draft;
  const path = `jobs/${frame.job.id}/frames/${frame.index}/masks`;
  const body = { model, threshold: Number(threshold) || 0.5, prompts: framePrompts };
  maskLoader.request(path + JSON.stringify(body), async () => ({ path, instances: await sendRequest("POST", path, { body, timeout: 0 }) }));
  return maskLoader.value?.path === path ? maskLoader.value.instances : [];
}

function renderMasks(frame, prompts, framePrompts) {
  const hasId = (items, { instance_id }) => items.some((item) => item.instance_id === instance_id);
  const isSettled = frame.index === (frame.job.frameIndex ?? 0) && $("play").textContent === "Play";
  const previews = isSettled ? requestMasks(frame, framePrompts).filter((instance) => hasId(framePrompts, instance)) : [];
  const storedMasks = frame.instances.filter((instance) => !hasId(previews, instance) && (!prompts.length || hasId(prompts, instance)));
  const storedClass = listChanges(frame.job, ["prompts"]).length ? "outdated" : "";
  const images = [
    ...storedMasks.map(({ overlay }) => ({ src: overlay, alt: "", className: storedClass })),
    ...previews.map(({ overlay }) => ({ src: overlay, alt: "", className: "preview" })),
  ];
  renderChildren($("masks"), images, (properties) => createElement("img", { ...properties, decoding: "sync" }));
  $("selection").ariaBusy = String(isSettled && !maskLoader.isCurrent);
}

function renderMarkers({ width, height }, framePrompts) {
  const markers = framePrompts.flatMap(({ instance_id, points = [], negative_points = [], box }) => {
    const locate = ([x, y]) => ({ left: formatPercent(x / width), top: formatPercent(y / height) });
    const boxStyle = box && { ...locate(box), width: formatPercent((box[2] - box[0]) / width), height: formatPercent((box[3] - box[1]) / height) };
    return [
      ...(box ? [[instance_id, "box", boxStyle, ""]] : []),
      ...points.map((point) => [instance_id, "keep", locate(point), "+"]),
      ...negative_points.map((point) => [instance_id, "remove", locate(point), "−"]),
    ];
  });
  renderChildren($("markers"), markers, ([id, className, style, text]) => createColored("i", id, { className }, style, text));
}

function renderToolbar(frame, prompts, framePrompts) {
  const { job } = frame;
  const isSelecting = state.tool !== "result";
  for (const radio of document.getElementsByName("tool")) radio.checked = radio.value === state.tool;
  for (const id of ["subjects", "add-subject", "history"]) $(id).hidden = !isSelecting;
  const instanceIds = [...new Set([getActiveId(), ...prompts.map((prompt) => prompt.instance_id)])].sort((a, b) => a - b);
  renderChildren($("subjects"), instanceIds, (id) =>
    createColored("label", id, {}, {}, createElement("input", { type: "radio", name: "subject", value: id, ariaLabel: `Subject ${id}` }), String(id)),
  );
  $("subjects").querySelector(`[value="${getActiveId()}"]`).checked = true;
  setEnabled($("undo"), Boolean(job.undoStack?.length));
  setEnabled($("redo"), Boolean(job.redoStack?.length));
  setEnabled($("clear-frame"), framePrompts.length > 0);
  setEnabled($("clear-all"), prompts.length > 0);
  $("clear-frame").hidden = job.kind !== "video";

  const promptFrames = prompts.map((prompt) => [prompt.instance_id, prompt.frame_index, prompt.frame_index / Math.max(job.frame_count - 1, 1)]);
  renderChildren($("prompt-frames"), promptFrames, ([id, index, fraction]) => {
    const properties = { type: "button", value: index, ariaLabel: `Go to the clicks of subject ${id} on frame ${index}` };
    return createColored("button", id, properties, { left: formatPercent(fraction) });
  });
}

function getHint(prompts) {
  if (state.tool === "result") return "Wrong subject, or a part missing? Choose Keep or Remove, and click it.";
  if ($("selection").ariaBusy === "true" && !maskLoader.value) return "Preparing the frame. The first time, this loads a model.";
  if ($("selection").matches(".keyboard:focus")) return KEYBOARD_HINT;
  if (state.tool === "remove") return `Click or draw over what does not belong to subject ${getActiveId()}.`;
  if (prompts.length) return `Click what belongs to subject ${getActiveId()}, or drag a box around it.`;
  return "Click the thing to keep, or drag a box around it. To keep the automatic subject too, press + Subject first.";
}

function renderSelection() {
  const frame = getFrame();
  if (!frame) return;
  const prompts = parsePrompts(frame.job.draft);
  const framePrompts = prompts.filter((prompt) => prompt.frame_index === frame.index);
  renderToolbar(frame, prompts, framePrompts);
  $("selection").hidden = frame.view !== "masks" || state.tool === "result";
  if (!$("selection").hidden) {
    renderMasks(frame, prompts, framePrompts);
    renderMarkers(frame, framePrompts);
  }
  setText($("hint"), getHint(prompts));
}

function handleGesture(path) {
  const frame = getFrame();
  if (isOutsideRange(frame.time, frame.job.draft)) throw new Error("This frame is outside the trim. Go to another frame, or widen the trim.");
  const points = path.map(([x, y]) => [Math.round(x * (frame.width - 1)), Math.round(y * (frame.height - 1))]);
  const [[x0, y0], [x1, y1]] = [points[0], points.at(-1)];
  const box = [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1) + 1, Math.max(y0, y1) + 1];
  const stride = Math.ceil(points.length / MAX_STROKE_POINT_COUNT);
  const keepGesture = points.length > 1 ? { box } : { points };
  showMessage("");
  seekToFrame(frame.index);
  addGesture(frame, getActiveId(), state.tool === "keep" ? keepGesture : { negative_points: points.filter((_, index) => index % stride === 0) });
}

function keepPrompts(shouldKeep) {
  setPrompts(state.selected, parsePrompts(state.selected.draft).filter(shouldKeep));
}

addRenderer(renderSelection);
listenForGestures(handleGesture, () => state.tool === "keep");
addHandler($("selection"), "focus", requestRender);
addHandler($("selection"), "blur", requestRender);
addHandler($("toolbar"), "input", ({ target }) => {
  if (target.name === "tool") return setTool(target.value);
  state.selected.activeInstanceId = Number(target.value);
  requestRender();
});
addHandler($("add-subject"), "click", () => {
  state.selected.activeInstanceId = addInstance(getFrame());
  setTool("keep");
});
addHandler($("undo"), "click", () => undoPrompts(state.selected));
addHandler($("redo"), "click", () => redoPrompts(state.selected));
addHandler($("clear-frame"), "click", () => keepPrompts((prompt) => prompt.frame_index !== getFrame().index));
addHandler($("clear-all"), "click", () => {
  state.selected.activeInstanceId = 1;
  keepPrompts(() => false);
});
addHandler($("prompt-frames"), "click", ({ target }) => seekToFrame(Number(target.value)));
