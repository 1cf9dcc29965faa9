// The page's address, which holds all that was chosen on it, and the token's way out of it.

/** How long an address waits for the token to arrive in another tab. */
const WAIT_FOR_TOKEN_MS = 10 * 60 * 1000;
/** The token may stand before a page's address, or after it. */
const TOKEN = /[#?&]token=(\w+)&?/;

const encoded = (path) => path.split("/").map(encodeURIComponent).join("/");

function search(query) {
  const text = String(new URLSearchParams(present(query ?? {})));
  return text && `?${text}`;
}

/** The address of an entry's page. */
const link = (path, query) => `#/${encoded(path)}${search(query)}`;

/** The address of the page that shows `entry`, with what is chosen there, and these `changes`. */
const here = (entry, changes) => link(entry.page ?? entry.path, { ...entry.query, ...changes });

function route() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*?)\/?(?:\?(.*))?$/s);
  // Unlike decodeURIComponent, this passes over a stray percent sign.
  const decoded = new URLSearchParams(`path=${path.replace(/[+&]/g, encodeURIComponent)}`).get("path");
  return { path: decoded, query: Object.fromEntries(new URLSearchParams(query)) };
}

const token = () => memory.get("token");

/** The address before the present one. */
let lastAddress;

/** Notes the address as the one to open once the token is given. */
const awaitToken = () => route().path && memory.set("wanted", `${Date.now()} ${location.hash}`);

/** Moves the token out of the address, and so out of the history and of screenshots. */
function takeToken() {
  const offered = location.hash.match(TOKEN);
  if (offered) {
    const [since, wanted] = memory.get("wanted")?.split(" ") ?? [];
    const beside = location.hash.replace(TOKEN, (it) => (it.endsWith("&") ? it[0] : "")).replace(/^[#/?]+/, "");
    const earlier = lastAddress ?? (Date.now() - since < WAIT_FOR_TOKEN_MS ? wanted : "#/");
    memory.set("token", offered[1]);
    memory.set("wanted", "");
    history.replaceState(null, "", beside ? `#/${beside}` : earlier || "#/");
  }
  lastAddress = location.hash;
}

/** Asks for the token, or for the whole address that `serve` printed. */
const tokenBox = () =>
  h("input", { type: "password", id: "token", autocomplete: "off", "aria-label": "Token", placeholder: "Paste that address here" });

addEventListener("input", ({ target }) => {
  const offered = target.id === "token" && target.value.match(/\b[0-9a-f]{32}\b/);
  if (offered) location.replace(`#token=${offered[0]}`);
});
