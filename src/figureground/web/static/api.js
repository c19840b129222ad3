// The HTTP API client. The token is in localStorage, so that a new tab reaches the same jobs.

const TIMEOUT_MILLISECONDS = 30_000;

export function setToken(token) {
  localStorage.token = token;
}

export const hasToken = () => Boolean(localStorage.token);

// Moves the token from the fragment of the link that the server printed to storage.
export function readTokenFromUrl() {
  const match = location.hash.match(/^#token=(.+)/);
  if (!match) return;
  setToken(match[1]);
  history.replaceState(null, "", location.pathname);
}

const STATUS_MESSAGES = {
  0: "The server is unreachable.",
  401: "The server did not accept the token.",
  500: "The server failed unexpectedly. Its log has the details.",
  507: "The server's storage is full. Download and remove some files, then try again.",
};

class ApiError extends Error {
  constructor(status, detail) {
    super(STATUS_MESSAGES[status] ?? detail ?? `The server responded with status ${status}.`);
    this.status = status;
  }
}

// Uses XMLHttpRequest, because fetch does not report upload progress. A `timeout` of 0 waits indefinitely.
export function sendRequest(method, path, { body, signal, onUploadProgress, timeout = TIMEOUT_MILLISECONDS } = {}) {
  return new Promise((resolve, reject) => {
    const request = Object.assign(new XMLHttpRequest(), { responseType: "json", timeout });
    request.open(method, `api/${path}`);
    if (hasToken()) request.setRequestHeader("Authorization", `Bearer ${encodeURI(localStorage.token)}`);
    if (onUploadProgress) request.upload.onprogress = (event) => onUploadProgress(event.loaded / event.total);
    request.onloadend = () => {
      if (request.status >= 200 && request.status < 300) resolve(request.response);
      else reject(new ApiError(request.status, request.response?.detail));
    };
    signal?.addEventListener("abort", () => request.abort());
    if (body && !(body instanceof FormData)) {
      request.setRequestHeader("Content-Type", "application/json");
      body = JSON.stringify(body);
    }
    request.send(body);
  });
}
