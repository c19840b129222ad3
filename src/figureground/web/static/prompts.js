// A job's prompts, with undo. They are stored in its draft as the JSON that the API takes.
// There is at most one prompt for each instance and frame.

import { updateDraft } from "./jobs.js";

export const parsePrompts = (settings) => JSON.parse(settings.prompts || "[]");

export function setPrompts(job, prompts) {
  (job.undoStack ??= []).push(job.draft.prompts);
  job.redoStack = [];
  updateDraft({ prompts: prompts.length ? JSON.stringify(prompts) : "" }, job);
}

function restorePrompts(job, fromStack, toStack) {
  if (!fromStack?.length) return;
  toStack.push(job.draft.prompts);
  updateDraft({ prompts: fromStack.pop() }, job);
}

export const undoPrompts = (job) => restorePrompts(job, job.undoStack, job.redoStack);

export const redoPrompts = (job) => restorePrompts(job, job.redoStack, job.undoStack);

// Adds a gesture, which has `points`, `negative_points` or a `box`, to the prompt of an instance on `frame`.
export function addGesture(frame, instanceId, { points = [], negative_points = [], box }) {
  const { job } = frame;
  const prompts = parsePrompts(job.draft);
  const isOwn = (prompt) => prompt.instance_id === instanceId;
  let prompt = prompts.find((other) => isOwn(other) && other.frame_index === frame.index);
  if (!prompt) {
    // A click corrects the mask on display, except that the first Keep of an instance chooses it anew.
    const isCorrection = negative_points.length || (prompts.some(isOwn) && parsePrompts(job.applied).some(isOwn));
    const mask = isCorrection ? frame.instances.find(isOwn)?.mask : undefined;
    if (!mask && negative_points.length && !prompts.some(isOwn)) throw new Error("There is nothing to remove yet. Choose Keep, and click the subject.");
    prompts.push((prompt = { instance_id: instanceId, frame_index: frame.index, mask }));
  }
  if (box) Object.assign(prompt, { box, mask: undefined });
  if (points.length) prompt.points = [...(prompt.points ?? []), ...points];
  if (negative_points.length) prompt.negative_points = [...(prompt.negative_points ?? []), ...negative_points];
  setPrompts(job, prompts);
}

// Returns an unused instance id. The automatic subject on display becomes instance 1, so that it stays selected.
export function addInstance(frame) {
  const prompts = parsePrompts(frame.job.draft);
  const automatic = !prompts.length && !frame.job.applied.prompts && frame.instances[0];
  if (automatic) setPrompts(frame.job, [{ instance_id: 1, frame_index: frame.index, mask: automatic.mask }]);
  return Math.max(0, ...parsePrompts(frame.job.draft).map((prompt) => prompt.instance_id)) + 1;
}
