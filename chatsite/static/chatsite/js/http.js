// Requests to our own server. Each failure becomes an Error whose message is fit to show.

function csrfToken() {
  return document.cookie.match(/(?:^|; )csrftoken=([^;]*)/)?.[1] ?? "";
}

export async function request(url, { method = "GET", body, headers } = {}) {
  let response;
  try {
    response = await fetch(url, { method, body, headers: { "X-CSRFToken": csrfToken(), ...headers } });
  } catch (cause) {
    throw new Error(gettext("The server cannot be reached."), { cause });
  }
  const sentToLogin = response.redirected && new URL(response.url).pathname === "/login";
  if (response.status === 401 || sentToLogin) {
    location.assign(`/login?next=${encodeURIComponent(location.pathname)}`);
    throw new Error(gettext("You have been logged out."));
  }
  if (!response.ok) {
    const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
    const detail = isJson ? (await response.json()).detail : `${response.status} ${response.statusText}`;
    throw Object.assign(new Error(detail), { status: response.status });
  }
  return response;
}

export async function api(method, path, fields) {
  const response = await request(`/api${path}`, {
    method,
    body: fields && JSON.stringify(fields),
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
  return parseHtml(await (await request(url)).text());
}

export async function* jsonLines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}
