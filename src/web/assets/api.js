// Asking the server, or the answers that a report carries.

const answers = $("#answers") && JSON.parse($("#answers").textContent);

class Refusal extends Error {
  constructor({ message, hint }, status) {
    super(message);
    Object.assign(this, { hint, status });
  }
}

/** No answer came, or only that of a tunnel or a proxy on the way. */
class Silence extends Error {
  message = "No answer from the server";
}

async function ask(path, query, body) {
  if (answers) {
    const answer = own(answers, path) ?? { error: { message: `this report does not hold ${path}` } };
    if (answer.error) throw new Refusal(answer.error);
    return answer;
  }
  const silence = () => Promise.reject(new Silence());
  const response = await fetch(`api/v1/${encoded(path)}${search(query)}`, {
    method: body ? "POST" : "GET",
    headers: { authorization: `Bearer ${token()}`, ...(body && { "content-type": "application/json" }) },
    body: body && JSON.stringify(body),
  }).catch(silence);
  const answer = await response.json().catch(silence);
  if (response.ok) return answer;
  throw answer?.error?.message ? new Refusal(answer.error, response.status) : new Silence();
}

/** The entries as they were last loaded, by path. */
const loaded = new Map();

/** An entry. The server sends only what has changed since the last call. */
async function load(path) {
  if (answers) return { ...(await ask(path)), path };
  const last = loaded.get(path);
  const { edition, fields, kept, list } = await ask(path, { since: last?.edition ?? 0 });
  if (!fields) return last;
  const head = { ...Object.fromEntries(kept.map((key) => [key, last.head[key]])), ...fields };
  const entry = { ...head, logs: { ...head.logs }, head, edition, path };
  if (list) {
    entry.listed = last?.listed.slice(0, list.length) ?? [];
    for (const it of list.changed) entry.listed[it.index] = it;
    entry[list.key] = entry.listed.map((it) => it.item);
    for (const it of entry.listed) Object.assign(entry.logs, it.logs);
  }
  loaded.set(path, entry);
  return entry;
}
