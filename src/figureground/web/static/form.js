// The settings form. It shows the draft of the selected job, or of the next upload.

import { $, addHandler, formatCount, renderChildren, setText } from "./dom.js";
import "./drops.js";
import { applyOutputToAll, listJobsWithOtherOutput, updateDraft } from "./jobs.js";
import { ALL_FIELDS, MISSING_FILE, OPAQUE_BACKGROUNDS, getFormatField, listUnusedFields } from "./settings.js";
import { addRenderer, getDraft, isEditable, state } from "./state.js";

const form = $("form");
const controls = [...form.elements].filter((control) => ALL_FIELDS.includes(control.name));
let renderedDraft = null;

function readControl(control) {
  if (control.type === "checkbox") return control.checked ? "true" : "";
  if (control.type !== "number" || !control.value) return control.value;
  const text = control.valueAsNumber || control.name === "end" ? String(control.valueAsNumber) : "";
  return text && control.name === "margin" ? `${text}%` : text;
}

function writeControl(control, value) {
  if (control.type === "checkbox") control.checked = Boolean(value);
  else control.value = value.replace(/%$/, "");
}

function getBackgroundMode({ background, backdrop }) {
  if (backdrop) return "file";
  return ["white", "blur"].includes(background) ? background : background ? "color" : "none";
}

function renderPicker(picker, file, placeholder) {
  setText(picker.querySelector("span"), file?.name || placeholder);
  picker.classList.toggle("selected", Boolean(file?.name));
}

function renderForm() {
  const job = state.selected;
  const draft = getDraft();
  form.hidden = Boolean(job?.id) && !isEditable(job);
  renderChildren(form.elements.model, state.info?.models ?? [], (name) => new Option(name));
  for (const control of controls) {
    // An equal value is not written, so that text such as "0." stays while it is typed.
    if (draft !== renderedDraft || readControl(control) !== draft[control.name]) writeControl(control, draft[control.name]);
  }
  renderedDraft = draft;

  const unusedFields = listUnusedFields(draft, job?.kind ?? "image");
  for (const element of form.querySelectorAll("[data-field]")) element.hidden = unusedFields.includes(element.dataset.field);
  for (const element of form.querySelectorAll("[data-kind]")) element.hidden = Boolean(job) && element.dataset.kind !== job.kind;
  $("trim-fields").hidden = job?.kind !== "video";
  $("fps-field").hidden = !job?.name.endsWith(".tar");
  if (job) job.hasInvalidField = controls.some((control) => !control.validity.valid && !control.closest("[hidden]"));

  const mode = getBackgroundMode(draft);
  form.elements["background-mode"].value = mode;
  const opaqueBackground = mode === "none" && OPAQUE_BACKGROUNDS[draft[getFormatField(job?.kind)]];
  setText($("opaque-note"), opaqueBackground ? `This format has no transparency, so the background is ${opaqueBackground}.` : "");
  $("color-row").hidden = mode !== "color";
  if (mode === "color") $("color").value = draft.background;
  $("backdrop-picker").hidden = mode !== "file";
  renderPicker($("backdrop-picker"), draft.backdrop, "Choose or drop an image or a video");

  const depth = state.heldDepth ? { name: `${state.heldDepth.name}, for the next file` } : draft.depth;
  renderPicker($("depth-picker").firstElementChild, depth, job?.kind === "video" ? "Optional: one file per frame" : "Optional");
  $("remove-depth").hidden = !depth;

  const otherCount = listJobsWithOtherOutput().length;
  if (!otherCount && document.activeElement === $("apply-all")) $("download-all").focus();
  $("apply-all").hidden = !otherCount;
  setText($("apply-all"), `Use this output for ${formatCount(otherCount, "other file")}`);
}

addRenderer(renderForm);
addHandler(form, "submit", (event) => event.preventDefault());
addHandler(form, "input", ({ target }) => {
  if (controls.includes(target)) return updateDraft({ [target.name]: readControl(target) });
  if (target.type === "file") return;
  const mode = form.elements["background-mode"].value;
  const background = { white: "white", color: $("color").value, blur: "blur" }[mode] ?? "";
  updateDraft({ background, backdrop: mode === "file" ? MISSING_FILE : "" });
});
addHandler(form, "change", ({ target }) => target.reportValidity());
addHandler($("apply-all"), "click", applyOutputToAll);
addHandler($("remove-depth"), "click", () => {
  const removesHeldDepth = Boolean(state.heldDepth);
  state.heldDepth = null;
  updateDraft(removesHeldDepth ? {} : { depth: "" });
  $("depth").focus();
});
