// The entry point: the connection, the token and the keyboard shortcuts.

import { hasToken, readTokenFromUrl, setToken } from "./api.js";
import { $, addHandler, setText, showMessage } from "./dom.js";
import "./form.js";
import { pollServer } from "./jobs.js";
import { redoPrompts, undoPrompts } from "./prompts.js";
import { setTool } from "./selection.js";
import { addRenderer, listChanges, state } from "./state.js";
import "./status.js";
import { getFrame, seekToFrame, trimAtFrame } from "./viewer.js";

const SHORTCUTS = { v: () => setTool("result"), k: () => setTool("keep"), r: () => setTool("remove") };
const VIDEO_SHORTCUTS = {
  ",": () => seekToFrame((state.selected.frameIndex ?? 0) - 1),
  ".": () => seekToFrame((state.selected.frameIndex ?? 0) + 1),
  i: () => trimAtFrame("start"),
  o: () => trimAtFrame("end"),
};

function renderConnection() {
  const isUnauthorized = state.connection === "unauthorized";
  const problem = hasToken() ? "That token is wrong." : "This server needs a token.";
  $("token-form").hidden = !isUnauthorized;
  setText($("token-message"), isUnauthorized ? `${problem} Open the link that the server printed, or enter the token from it.` : "");
  setText($("connection"), state.connection === "unreachable" ? "The server is unreachable. The page keeps trying." : "");
  if (state.selected?.id) sessionStorage.job = state.selected.id;
  if (state.info) setText($("limits"), `Up to ${state.info.limits.max_upload} MB each. A result is kept until you download or remove it.`);
}

function handleShortcut(event) {
  const isTyping = event.target.matches("select, input:not([type=radio], [type=checkbox], [type=range], [type=file])");
  if (!getFrame() || isTyping || $("dialog").open || event.altKey) return;
  const key = event.key.toLowerCase();
  let action = SHORTCUTS[key] ?? (state.selected.kind === "video" && VIDEO_SHORTCUTS[key]);
  if (event.ctrlKey || event.metaKey) action = key === "z" && (event.shiftKey ? redoPrompts : undoPrompts);
  if (!action) return;
  event.preventDefault();
  action(state.selected);
}

function connect() {
  readTokenFromUrl();
  return pollServer();
}

addRenderer(renderConnection);
addHandler(document, "keydown", handleShortcut);
addHandler($("dismiss"), "click", () => showMessage(""));
addHandler(window, "hashchange", connect);
addHandler($("token-form"), "submit", (event) => {
  event.preventDefault();
  setToken($("token").value.trim().replace(/^.*#token=/, ""));
  $("token").value = "";
  setText($("token-message"), "");
  return connect();
});
addHandler(window, "beforeunload", (event) => {
  const hasUnsentWork = (job) => ["waiting", "uploading"].includes(job.state) || listChanges(job, ["prompts"]).length;
  if (state.jobs.some(hasUnsentWork)) event.preventDefault();
});
connect();
