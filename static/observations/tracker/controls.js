// Which element a person meant, and its id.

// The browser answers clicks on these by itself, in ways that no script can see.
const native =
  "input:not([type=button],[type=submit]),select,textarea,label,summary,video,audio,canvas,[contenteditable]";
const controls =
  native +
  ",a[href],button,input,[onclick],[role=button],[role=link],[role=tab],[role^=menuitem],[role=option],[role=checkbox],[role=radio],[role=switch]";

const toName = (text) =>
  String(text).replace(/[^\p{L}\p{M}\d_$.:/-]+/gu, "-").replace(/^[.:/-]+/, "").slice(0, 80) || "unknown";

const nameOf = (element) => {
  const get = (name) => element.getAttribute(name);
  // Generated ids change from one load to the next, and others may hold a record's number.
  const stable = (name) =>
    name && !/[:@\xab]|^(radix|headlessui|mui|react|ember|mat)[-\d]|_r_|\d{3}|\d[a-z]+\d/i.test(name);
  const name = get("data-darwin-id") || "data-testid data-test id name".split(" ").map(get).find(stable);
  if (name) return toName(name);
  let hash = 0;
  for (let node = element; node.parentNode; node = node.parentNode.host ?? node.parentNode) {
    const same = [...node.parentNode.children].filter((child) => child.localName == node.localName);
    for (const part of node.localName + same.indexOf(node)) hash = (hash * 131 + part.charCodeAt()) % 1e9;
  }
  return toName((get("role") || element.localName.replace(/^a$/, "link")) + "-" + hash.toString(36));
};

const pathOf = (event) => event.composedPath().filter((node) => node.matches);
const controlOf = (event) => pathOf(event).find((node) => node.matches(controls));
const pointer = (node) => node && getComputedStyle(node).cursor == "pointer";
// What the person meant: a control, else the outermost thing that looks like one.
const elementOf = (event, path = pathOf(event)) =>
  controlOf(event) ??
  path.find((node, index) =>
    node.matches("[data-darwin-id]") || (pointer(node) && !pointer(path[index + 1]))) ??
  path[0];
