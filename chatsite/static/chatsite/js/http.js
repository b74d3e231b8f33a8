// Makes requests to Chatsite's server. Each failure becomes an Error whose message can be shown to
// the user.

function csrfToken() {
  return document.cookie.match(/(?:^|; )csrftoken=([^;]*)/)?.[1] ?? "";
}

// Logging in again then leads back to this page.
export function goToLogin() {
  location.assign(`/login?next=${encodeURIComponent(location.pathname + location.search)}`);
}

// Returns the response if it succeeded. Otherwise throws an Error, which has a `status` if the
// server answered. A user who has been logged out is sent to the login page instead.
export async function request(url, { method = "GET", body, headers } = {}) {
  let response;
  try {
    response = await fetch(url, {
      method,
      body,
      headers: { "X-CSRFToken": csrfToken(), ...headers },
    });
  } catch (cause) {
    throw new Error(gettext("The server cannot be reached."), { cause });
  }
  const sentToLogin = response.redirected && new URL(response.url).pathname === "/login";
  if (response.status === 401 || sentToLogin) {
    goToLogin();
    throw new Error(gettext("You have been logged out."));
  }
  if (!response.ok) {
    const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
    const detail = isJson
      ? (await response.json()).detail
      : `${response.status} ${response.statusText}`;
    throw Object.assign(new Error(detail), { status: response.status });
  }
  return response;
}

// Calls a route of the JSON API, and returns the parsed body, or null if there is none.
export async function api(method, path, fields) {
  const response = await request(`/api${path}`, {
    method,
    body: fields ? JSON.stringify(fields) : undefined,
    headers: { "Content-Type": "application/json" },
  });
  return response.status === 204 ? null : response.json();
}

export function parseHtml(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

export async function fetchHtml(url) {
  const response = await request(url);
  return parseHtml(await response.text());
}

// Yields each line of a streamed response, parsed as JSON, as soon as the line is complete.
export async function* jsonLines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinishedLine = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (unfinishedLine + chunk.value).split("\n");
    unfinishedLine = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}
