// Assigns dropped and chosen files to their roles: source, depth map or background.

import { $, addHandler, askQuestion, formatCount, showMessage } from "./dom.js";
import { updateDraft } from "./jobs.js";
import { MISSING_FILE } from "./settings.js";
import { getDraft, isEditable, requestRender, state } from "./state.js";
import { createTarFile } from "./tar.js";
import { addSources, hasSuffix, isVideo } from "./uploads.js";

const MIN_SEQUENCE_LENGTH = 5;

// An item is {file, directory}. `directory` is its path inside a dropped directory, including that directory's name.
async function readEntry(entry, directory) {
  if (entry.isFile) return [{ file: await new Promise((...callbacks) => entry.file(...callbacks)), directory }];
  const reader = entry.createReader();
  const items = [];
  for (let children; (children = await new Promise((...callbacks) => reader.readEntries(...callbacks))).length; ) {
    for (const child of children) items.push(...(await readEntry(child, entry.fullPath.slice(1))));
  }
  return items;
}

async function readDroppedItems(dataTransfer) {
  const reads = [...dataTransfer.items].filter((item) => item.kind === "file").map((item) => {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? readEntry(entry, "") : { file: item.getAsFile(), directory: "" };
  });
  return (await Promise.all(reads)).flat();
}

const getPath = ({ file, directory }) => `${directory}/${file.name}`;

// An image and its depth map have the same key: rgb/01.jpg and depth/01.png, or cat.jpg and cat_depth.png.
function getPairingKey(path) {
  const words = path.toLowerCase().replace(/\.\w+$/, "").replace(/depths?|rgb|colou?r|images?/g, " ");
  return words.match(/[\p{L}\p{N}]+/gu)?.join(" ") ?? "";
}

function isNamedDepth({ file, directory }) {
  return /depth|\.(npy|pfm)$/i.test(file.name) || /(^|\/)depths?$/i.test(directory);
}

// A JPEG with "depth" in its name is usually a photo, unless it matches an image.
const hasDepthFormat = ({ file }) => /\.(png|tiff?|pgm|npy|pfm|exr)$/i.test(file.name);

const isNamedBackground = ({ file, directory }) => !directory && /^(bg|background|backdrop)([\W\d_]|$)/i.test(file.name);

// A video takes a tar file with one depth map per frame, and an image takes one map.
const canTakeDepth = (job, depth) => Boolean(job?.upload || isEditable(job)) && (job.kind === "video") === isVideo(depth);

const sortItems = (items) => items.sort((a, b) => getPath(a).localeCompare(getPath(b), undefined, { numeric: true }));

const getDirectoryName = ({ directory }, fallback) => directory.split("/").at(-1) || fallback;

function packDepthMaps(items) {
  if (items.length === 1) return items[0].file;
  return createTarFile(`${getDirectoryName(items[0], "depth")}.tar`, items.map(({ file }) => [file.name, file]));
}

function setBackdrop(file) {
  updateDraft({ backdrop: file, background: "" });
}

function setDepth(file, job = state.selected) {
  state.heldDepth = canTakeDepth(job, file) ? null : file;
  if (state.heldDepth) requestRender();
  else updateDraft({ depth: file }, job);
}

// Gives depth maps that came without a source to the listed files that match, or holds them for the next source.
async function assignLateDepth(items) {
  const findJob = ({ file, directory }) => {
    const key = getPairingKey(`${directory}/${file.name}`);
    return key && state.jobs.findLast((job) => canTakeDepth(job, file) && getPairingKey(`${job.directory ?? ""}/${job.name}`) === key);
  };
  if (items.some(findJob)) {
    for (const item of items.filter(findJob)) setDepth(item.file, findJob(item));
    return items.filter((item) => !findJob(item));
  }
  const [depth, job] = [packDepthMaps(items), state.selected];
  const isAmbiguous = canTakeDepth(job, depth) && (job.draft.depth || (job.kind === "image" && getPairingKey(depth.name)));
  const answer = isAmbiguous ? await askQuestion(`Which file is the depth map ${depth.name} for?`, { next: "The next one", selected: job.name }) : "selected";
  if (answer) setDepth(depth, answer === "selected" ? job : null);
  return [];
}

// Whether the sources are the images of one directory, with consecutive numbers in otherwise equal names.
function isFrameSequence(sources) {
  const getNumber = ({ file }) => Number(file.name.match(/(\d+)\D*$/)?.[1]);
  const getPattern = (item) => getPath(item).replace(/\d+(\D*)$/, "$1");
  const followsFirst = (item, index) => getPattern(item) === getPattern(sources[0]) && getNumber(item) === getNumber(sources[0]) + index;
  return sources.length >= MIN_SEQUENCE_LENGTH && Boolean(sources[0].directory) && !isVideo(sources[0].file) && sources.every(followsFirst);
}

// Returns one source for the frames. Each depth map takes its frame's stem, by which the server pairs them.
function packFrames(sources) {
  const file = createTarFile(`${getDirectoryName(sources[0])}.tar`, sources.map(({ file }) => [file.name, file]));
  const getDepthName = ({ file, depth }) => file.name.replace(/\.\w+$/, () => depth.name.match(/\.\w+$/)[0]);
  const depthEntries = sources.filter(({ depth }) => depth).map((source) => [getDepthName(source), source.depth]);
  return { file, directory: "", depth: depthEntries.length ? createTarFile("depth.tar", depthEntries) : undefined };
}

// Sets `depth` on the sources that have a map among `items`, and returns the sources and the remaining maps.
function pairDepthMaps(items) {
  const isImage = (item) => !isNamedDepth(item) && !isVideo(item.file);
  const images = Map.groupBy(items.filter(isImage), (item) => getPairingKey(getPath(item)));
  const sources = [];
  const unpairedMaps = [];
  for (const item of items) {
    const matches = isNamedDepth(item) && images.get(getPairingKey(getPath(item)));
    if (matches) for (const match of matches) match.depth = item.file;
    else (isNamedDepth(item) && hasDepthFormat(item) ? unpairedMaps : sources).push(item);
  }
  if (sources.length === 1 && !sources[0].depth && unpairedMaps.length && isVideo(sources[0].file) === unpairedMaps.length > 1) {
    sources[0].depth = packDepthMaps(unpairedMaps.splice(0));
  }
  return [sources, unpairedMaps];
}

// With `isDrop`, a single file can be a depth map or a background. A single file from the chooser is a source.
async function addItems(allItems, isDrop) {
  if (!state.info) throw new Error("The page is not connected to the server yet.");
  showMessage("");
  const suffixes = [...state.info.image_suffixes, ...state.info.video_suffixes, ".npy", ".pfm"];
  const visibleItems = allItems.filter((item) => !item.directory || !getPath(item).includes("/."));
  let items = visibleItems.filter((item) => !item.directory || hasSuffix(item.file, suffixes));
  const skippedCount = visibleItems.length - items.length;
  if (!items.length) throw new Error("The directory contains no images or videos.");
  sortItems(items);

  const isSingleFile = items.length === 1 && !items[0].directory;
  const isBackdropExpected = isSingleFile && state.selected && getDraft().backdrop === MISSING_FILE && !isNamedDepth(items[0]);
  const backdrops = isDrop ? items.filter((item) => isBackdropExpected || isNamedBackground(item)) : [];
  const backdrop = backdrops.length === 1 ? backdrops[0].file : null;
  items = items.filter((item) => item.file !== backdrop);

  let [sources, unpairedMaps] = isSingleFile && !isDrop ? [items, []] : pairDepthMaps(items);
  if (isFrameSequence(sources)) {
    const question = `Are these ${sources.length} numbered images the frames of one video?`;
    const answer = await askQuestion(question, { images: "Separate images", video: "One video" });
    if (!answer) return;
    if (answer === "video") sources = [packFrames(sources)];
  }
  if (sources.length === 1 && state.heldDepth && isVideo(sources[0].file) === isVideo(state.heldDepth)) {
    sources[0].depth ??= state.heldDepth;
    state.heldDepth = null;
  }
  if (sources.length) addSources(sources, backdrop ? { backdrop, background: "" } : {});
  else if (backdrop) setBackdrop(backdrop);

  if (!sources.length && unpairedMaps.length) unpairedMaps = await assignLateDepth(unpairedMaps);
  const notes = [
    skippedCount && `Skipped ${formatCount(skippedCount, "file")} that cannot be read as an image or a video.`,
    unpairedMaps.length && `Skipped ${formatCount(unpairedMaps.length, "depth map")} with no image of the same name, such as ${unpairedMaps[0].file.name}.`,
  ];
  showMessage(notes.filter(Boolean).join(" "));
}

function addFileHandler(input, handler) {
  addHandler(input, "change", () => {
    const files = [...input.files];
    input.value = ""; // So that choosing the same file again is a change.
    return files.length && handler(files);
  });
}

const toItem = (file) => ({ file, directory: file.webkitRelativePath.split("/").slice(0, -1).join("/") });
addFileHandler($("file"), (files) => addItems(files.map(toItem), false));
addFileHandler($("directory"), (files) => addItems(files.map(toItem), false));
addFileHandler($("depth"), (files) => setDepth(packDepthMaps(files.map(toItem))));
addFileHandler($("backdrop"), ([file]) => setBackdrop(file));

const getDropTarget = (event) => event.target.closest?.("#depth-picker, #background-fields") ?? $("editor");
const clearDropTarget = () => document.querySelector(".drop-target")?.classList.remove("drop-target");

document.addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  clearDropTarget();
  getDropTarget(event).classList.add("drop-target");
});
document.addEventListener("dragleave", clearDropTarget);
addHandler(document, "drop", async (event) => {
  clearDropTarget();
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  const target = getDropTarget(event);
  const items = await readDroppedItems(event.dataTransfer);
  if (target === $("depth-picker") && items.length) return setDepth(packDepthMaps(items));
  return target === $("background-fields") && items.length === 1 ? setBackdrop(items[0].file) : addItems(items, true);
});
addHandler(document, "paste", (event) => {
  const files = [...event.clipboardData.files];
  return files.length && addItems(files.map(toItem), false);
});
