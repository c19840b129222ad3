// A job's settings as an object with one value per form field of the API.
// A value is a string, and "" is the default. `depth` and `backdrop` are a File, a stored upload ({id, name}) or "".

export const OUTPUT_FIELDS = ["photo_format", "format", "render", "quality", "background", "backdrop", "crop", "size", "margin", "shadow"];
// A change of one of these needs the networks.
export const MASK_FIELDS = ["model", "threshold", "predictor", "depth", "depth_near", "start", "end", "fps", "prompts"];
export const ALL_FIELDS = [...OUTPUT_FIELDS, ...MASK_FIELDS];

// The `backdrop` while the background mode is File and no file is chosen.
export const MISSING_FILE = { name: "" };

export const DEFAULT_SETTINGS = {
  ...Object.fromEntries(ALL_FIELDS.map((field) => [field, ""])),
  photo_format: "png",
  format: "webm",
  render: "cutout",
  threshold: "0.5",
  predictor: "auto",
  depth_near: "auto",
  fps: "25",
};

const DATA_FORMATS = ["json", "txt", "labels", "jsonl"];
const LOSSY_FORMATS = ["jpg", "webp", "avif", "webm", "mp4", "mkv", "mov", "jpg-frames"];

// The background that replaces transparency in each opaque format.
export const OPAQUE_BACKGROUNDS = { jpg: "white", "jpg-frames": "white", mp4: "green", mkv: "green" };

export const getFormatField = (kind) => (kind === "video" ? "format" : "photo_format");

export function parseSettings(status) {
  const values = { ...status.settings, depth: status.depth, backdrop: status.backdrop };
  if (status.kind === "image") values.photo_format ??= values.format;
  const parseValue = (value) => (typeof value === "object" ? value : String(value));
  return Object.fromEntries(ALL_FIELDS.map((field) => [field, values[field] ? parseValue(values[field]) : DEFAULT_SETTINGS[field]]));
}

// The form offers DAVIS labels as a format. The API has them as a render mode, which is always PNG.
export function createDraft(status) {
  const settings = parseSettings(status);
  return settings.render === "labels" ? { ...settings, render: "cutout", [getFormatField(status.kind)]: "labels" } : settings;
}

// Lists the fields that have no effect with these settings. The form hides them, and requests reset them.
export function listUnusedFields(settings, kind) {
  const format = settings[getFormatField(kind)];
  const isData = DATA_FORMATS.includes(format);
  const canCrop = !isData && settings.render !== "sources";
  const isCutout = !isData && settings.render === "cutout";
  const isUsed = {
    render: !isData,
    quality: LOSSY_FORMATS.includes(format),
    background: isCutout,
    backdrop: isCutout,
    shadow: isCutout,
    crop: canCrop,
    size: canCrop,
    margin: canCrop,
    depth_near: settings.depth,
  };
  return Object.keys(isUsed).filter((field) => !isUsed[field]);
}

export function getEffectiveSettings(settings, kind) {
  const effective = { ...settings, ...pickFields(DEFAULT_SETTINGS, listUnusedFields(settings, kind)) };
  if (settings[getFormatField(kind)] !== "labels") return effective;
  return { ...effective, render: "labels", [getFormatField(kind)]: kind === "video" ? "png-frames" : "png" };
}

export const isOutsideRange = (seconds, { start, end }) => seconds < Number(start) - 1e-6 || (end !== "" && seconds > Number(end) - 1e-6);

export function pickFields(settings, fields) {
  return Object.fromEntries(fields.map((field) => [field, settings[field]]));
}

export function listDifferences(settings, otherSettings, fields = ALL_FIELDS) {
  const getIdentity = (value) => value.id ?? value;
  return fields.filter((field) => getIdentity(settings[field]) !== getIdentity(otherSettings[field]));
}
