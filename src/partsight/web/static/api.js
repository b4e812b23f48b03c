// A client for the HTTP API, which /docs describes.

const TIMEOUT_MS = 300_000;

export class ApiError extends Error {
  /** `status` is 0 if there was no response. `existingName` is set if a new name resembles that of a part. */
  constructor(message, status = 0, existingName = null) {
    super(message);
    Object.assign(this, { status, existingName });
  }
}

export async function sendRequest(method, path, { body, query, headers, signal } = {}) {
  const isJson = body && !(body instanceof FormData);
  const response = await fetch(`/api/${path}${query ? `?${new URLSearchParams(query)}` : ""}`, {
    method,
    body: isJson ? JSON.stringify(body) : body,
    headers: { ...(isJson && { "Content-Type": "application/json" }), ...headers },
    signal: signal ?? AbortSignal.timeout(TIMEOUT_MS),
  }).catch((error) => {
    throw signal?.aborted ? error : new ApiError("The server does not answer. Is partsight serve still running?");
  });
  if (response.ok) return response;
  if (response.status === 401) location.replace("/"); // the server then sends the page for an expired token
  const problem = await response.json().catch(() => ({ detail: `The server failed (${response.status}).` }));
  throw new ApiError(problem.detail, response.status, problem.existing_name);
}

export const requestJson = async (method, path, options) => (await sendRequest(method, path, options)).json();

/** Yields the objects of a JSON Lines response as they arrive. */
export async function* readJsonLines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let remainder = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (remainder + chunk.value).split("\n");
    remainder = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

export function createFormData(fields, maxFileBytes) {
  const data = new FormData();
  for (const [key, value] of Object.entries(fields)) {
    if (value instanceof File && value.size > maxFileBytes) {
      throw new Error(`${value.name}: is larger than the limit of ${maxFileBytes / 1e6} MB`);
    }
    data.append(key, value);
  }
  return data;
}

export const openSocket = (path) => new WebSocket(`${location.origin.replace("http", "ws")}/api/${path}`);
