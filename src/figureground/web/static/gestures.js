// Turns pointer and keyboard input on the selection layer into paths of [x, y] points, as fractions of the frame.

import { $, addHandler } from "./dom.js";

const DRAG_THRESHOLD_PIXELS = 6;
const ARROW_STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const layer = $("selection");
const clamp = (value) => Math.min(Math.max(value, 0), 1);
let path = null;
let cursor = [0.5, 0.5];

// Calls `onGesture(path)` with one point for a click, and several for a drag. `isBox()` selects how a drag is drawn.
export function listenForGestures(onGesture, isBox) {
  function setPath(points) {
    path = points;
    const [[x0, y0], [x1, y1]] = path ? [path[0], path.at(-1)] : [[], []];
    $("gesture").setAttribute("d", !path ? "" : isBox() ? `M${x0},${y0} H${x1} V${y1} H${x0} Z` : `M${path.join(" ")}`);
  }

  function finishPath() {
    const points = path;
    const { width, height } = layer.getBoundingClientRect();
    const [x0, y0] = points[0];
    const isDrag = points.some(([x, y]) => Math.hypot((x - x0) * width, (y - y0) * height) > DRAG_THRESHOLD_PIXELS);
    setPath(null);
    onGesture(isDrag ? points : [points[0]]);
  }

  function getPoint(event) {
    const { left, top, width, height } = layer.getBoundingClientRect();
    return [clamp((event.clientX - left) / width), clamp((event.clientY - top) / height)];
  }

  function moveCursor(point) {
    cursor = point;
    layer.classList.add("keyboard");
    Object.assign($("cursor").style, { left: `${100 * cursor[0]}%`, top: `${100 * cursor[1]}%` });
  }

  addHandler(layer, "pointerdown", (event) => {
    if (event.button || !event.isPrimary) return setPath(null);
    layer.setPointerCapture(event.pointerId);
    layer.classList.remove("keyboard");
    setPath([getPoint(event)]);
  });
  addHandler(layer, "pointermove", (event) => path && layer.hasPointerCapture(event.pointerId) && setPath([...path, getPoint(event)]));
  addHandler(layer, "pointerup", () => path && finishPath());
  addHandler(layer, "pointercancel", () => setPath(null));
  addHandler(layer, "blur", () => setPath(null));
  addHandler(layer, "focus", () => layer.matches(":focus-visible") && moveCursor(cursor));
  addHandler(layer, "keydown", (event) => {
    const step = ARROW_STEPS[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(step || ["Enter", " ", "Escape"].includes(event.key))) return;
    event.preventDefault();
    moveCursor(cursor.map((value, axis) => clamp(value + (step?.[axis] ?? 0) * (event.shiftKey ? 0.005 : 0.025))));
    if (step) return path && setPath([...path, cursor]);
    if (event.key === "Escape") return setPath(null);
    if (event.key === " " && !path) return setPath([cursor]);
    path ??= [cursor];
    finishPath();
  });
}
