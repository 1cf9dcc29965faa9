// Making and updating elements. A string only ever becomes a text node or an attribute's value.

const $ = (selector, within = document) => within.querySelector(selector);

/** The handlers that `data-action` names. Elements carry no listeners, so that `morph` can keep them. */
const actions = {};

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const h = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** A node's children, each by its kind, its `data-key`, and its turn among those alike. */
function keyed(parent) {
  const seen = new Map();
  return new Map([...parent.childNodes].map((node) => {
    const name = `${node.nodeName} ${node.dataset?.key}`;
    seen.set(name, (seen.get(name) ?? 0) + 1);
    return [`${name} ${seen.get(name)}`, node];
  }));
}

/** Gives `old` the children of `fresh`. It touches only what differs, and so keeps focus, selection and scrolling. */
function morph(old, fresh) {
  const [before, after] = [keyed(old), keyed(fresh)];
  for (const [key, node] of before) if (!after.has(key)) node.remove();
  let next = old.firstChild;
  for (const [key, node] of after) {
    const kept = before.get(key);
    if (kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? node, next);
    if (kept && !kept.isEqualNode(node)) assimilate(kept, node);
  }
}

function assimilate(kept, node) {
  if (!kept.attributes) return void (kept.data = node.data);
  for (const name of new Set([...kept.getAttributeNames(), ...node.getAttributeNames()])) {
    const value = node.getAttribute(name);
    if (name === "open" || value === kept.getAttribute(name)) continue;
    if (value === null) kept.removeAttribute(name);
    else kept.setAttribute(name, value);
    if (name === "value" && kept.localName === "input" && kept !== document.activeElement) kept.value = value;
  }
  morph(kept, node);
}

/** A value by a key that came from an address, and so may be `constructor`. */
const own = (object, key) => (Object.hasOwn(object, key) ? object[key] : undefined);
const present = (pairs) => Object.entries(pairs).filter(([, value]) => value || value === 0);
const sum = (items, of) => items.reduce((total, item) => total + (of(item) ?? 0), 0);
const number = new Intl.NumberFormat("en").format;
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const joined = (...parts) => parts.filter(Boolean).join(" · ");

function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  const value = bytes / 1024 ** power;
  return `${Number(value.toFixed(value < 10 ? 1 : 0))} ${units[power]}`;
}

const mebibytes = (value) => size(value * 2 ** 20);

function duration(seconds) {
  const whole = Math.round(seconds);
  if (whole < 60) return `${seconds < 10 ? seconds.toFixed(1) : whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`.replace(" 0 min", "");
}

const moment = (time) =>
  time && new Date(time).toLocaleString([], { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });

/** Values that tabs share and that survive a reload, unless the browser forbids storage. */
const memory = {
  unstored: new Map(),
  get(key) {
    try { return this.unstored.get(key) ?? localStorage.getItem(key); } catch { return null; }
  },
  set(key, value) {
    try { localStorage.setItem(key, value); } catch { this.unstored.set(key, String(value)); }
  },
};
