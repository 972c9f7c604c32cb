// Calls to the admin API.

// Resolves with the response, or rejects with the server's own words.
export async function post(path, body = {}, { signal, accept = "application/json" } = {}) {
  const headers = { "Content-Type": "application/json", Accept: accept, "Onceward-Actor": "console" };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body), signal });
  if (response.ok) return response;
  if (response.status === 401) throw new Error("Your session has ended. Reload the page to sign in.");
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.detail ?? `The server answered ${response.status}.`);
}

export async function* lines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const whole = (rest + chunk.value).split("\n");
    rest = whole.pop();
    yield* whole.map((line) => JSON.parse(line));
  }
}

// Adds a form's fields to a request. A field named "filter.x" goes into its filter.
export function withFields(request, form) {
  const merged = structuredClone(request);
  for (const field of form.elements) {
    const value = { checkbox: field.checked, number: field.valueAsNumber }[field.type] ?? field.value;
    if (!field.name || !value) continue;
    if (field.name.startsWith("filter.")) (merged.filter ??= {})[field.name.slice("filter.".length)] = value;
    else merged[field.name] = value;
  }
  return merged;
}
