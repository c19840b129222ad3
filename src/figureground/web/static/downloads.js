// Downloads. The server issues a link for exact revisions, so a file always has the settings that the page shows.

import { sendRequest } from "./api.js";
import { askQuestion, createElement, formatCount, showMessage, sleep } from "./dom.js";
import { applyOutputToAll, listJobsWithOtherOutput, pollServer } from "./jobs.js";
import { isBusy, isDownloadable, requestRender, state } from "./state.js";

export async function downloadJobs(jobs, asArchive) {
  showMessage("");
  try {
    const body = { jobs: jobs.map(({ id, revision }) => ({ id, revision })), archive: asArchive };
    const { url, name } = await sendRequest("POST", "downloads", { body });
    createElement("a", { href: `.${url}`, download: name }).click();
  } catch (error) {
    throw new Error(`The download failed. ${error.message}`);
  } finally {
    setTimeout(pollServer, 500);
  }
}

export async function downloadAll() {
  const otherCount = listJobsWithOtherOutput().length;
  let answer = "ready";
  if (otherCount) {
    const question = `The output settings of ${formatCount(otherCount, "other file")} differ from the ones shown.`;
    answer = await askQuestion(question, { keep: "Keep their own", wait: "Use these for all" });
    if (answer === "wait") await applyOutputToAll();
  }
  if (answer && answer !== "wait" && state.jobs.some(isBusy)) {
    const question = `${state.jobs.filter(isDownloadable).length} of ${state.jobs.length} files are ready.`;
    answer = await askQuestion(question, { ready: "Download those", wait: "Wait for all" });
  }
  if (!answer) return;
  state.isWaitingForAll = answer === "wait";
  requestRender();
  while (state.isWaitingForAll && state.jobs.some((job) => isBusy(job) || job.isSending)) await sleep(200);
  state.isWaitingForAll = false;
  requestRender();

  const readyJobs = state.jobs.filter(isDownloadable);
  const omittedJobs = state.jobs.filter((job) => !isDownloadable(job));
  if (!readyJobs.length) throw new Error("No file is ready to download.");
  await downloadJobs(readyJobs, true);
  if (omittedJobs.length) showMessage(`The ZIP omits ${formatCount(omittedJobs.length, "file")} with no current result, such as ${omittedJobs[0].name}.`);
}
