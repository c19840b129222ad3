// Loads the most recently requested value, with at most one request in flight.

import { requestRender, state } from "./state.js";

const RETRY_MILLISECONDS = 3000;

export class Loader {
  value = null; // The last value that was loaded.
  key = null; // Identifies its request.
  #requested = null;
  #failedKey = null;
  #isLoading = false;

  constructor(onError) {
    this.onError = onError;
  }

  get isCurrent() {
    return this.key === this.#requested?.key;
  }

  // Calls `load` unless `key` is that of the loaded value, and renders the page when it resolves.
  async request(key, load) {
    this.#requested = { key, load };
    if (this.#isLoading || key === this.key || key === this.#failedKey || state.connection !== "connected") return;
    this.#isLoading = true;
    try {
      [this.value, this.key, this.#failedKey] = [await load(), key, null];
    } catch (error) {
      this.#failedKey = key;
      // The job list reports a lost connection or job. Only an invalid request would fail again.
      if (![0, 401, 404].includes(error.status) && key === this.#requested.key) this.onError(error);
      if (error.status !== 422) setTimeout(() => (this.#failedKey = null), RETRY_MILLISECONDS);
    }
    this.#isLoading = false;
    requestRender();
  }
}
