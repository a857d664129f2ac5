// Describes a frame's controls. It only looks: choosing among them is done in matching.py.
(request, only) => {
  const LIMIT = 3000;
  const FIELDS = "input:not([type=hidden],[type=submit],[type=button],[type=reset],[type=image]),select,textarea";
  const ROWS = "tr,li,article,[role=row],[role=listitem]";
  const TEST_IDS = ["data-testid", "data-test-id", "data-test", "data-cy", "data-qa", "data-darwin-id"];
  const INPUTS = {
    button: "button", submit: "button", reset: "button", image: "button", checkbox: "checkbox",
    radio: "radio", range: "slider", number: "spinbutton", search: "searchbox", hidden: "",
  };
  const TAGS = {
    button: "button", summary: "button", textarea: "textbox", table: "table", ul: "list", ol: "list",
    output: "status", h1: "heading", h2: "heading", h3: "heading", h4: "heading", h5: "heading",
    h6: "heading",
  };
  const ENTRIES = ["textbox", "searchbox", "spinbutton", "slider", "combobox", "listbox"];
  const TOGGLES = ["checkbox", "radio", "switch", "menuitemcheckbox", "menuitemradio"];
  const PRESSED = ["button", "link", "tab", "menuitem", "option", "treeitem", ...TOGGLES];
  const READ = ["heading", "list", "status", "table", "alert"];

  const state = (window[Symbol.for("skill.controls")] ??= { elements: [] });
  const reading = request.kind === "read";
  const tidy = (text) => (text ?? "").replace(/\s+/g, " ").trim();
  // Cut between words, so that no part of a secret is left unrecognisable.
  const clip = (text) => (text.length > 300 ? text.slice(0, 300).replace(/\S*$/, "").trim() : text);
  const loose = (text) => tidy(text).normalize().toLowerCase().replace(/^[\s*+←‹«]+|[\s:*.!…→›»]+$/g, "");
  const phrases = new Set(request.phrases.map(loose).filter(Boolean));
  const parentOf = (node) => node.parentElement ?? node.getRootNode().host;
  const attribute = (element, name) => element.getAttribute(name) ?? "";

  function isShown(element) {
    if (!element.checkVisibility({ visibilityProperty: true })) return false;
    const box = element.getBoundingClientRect();
    return box.width > 1 && box.height > 1;
  }

  function* descendants(root) {
    for (const element of root.querySelectorAll("*")) {
      yield element;
      if (element.shadowRoot) yield* descendants(element.shadowRoot);
    }
  }

  function roleOf(element) {
    const given = attribute(element, "role").split(" ")[0];
    if ([...ENTRIES, ...PRESSED, ...READ].includes(given)) return given;
    const tag = element.localName;
    if (tag === "input") return INPUTS[element.type] ?? "textbox";
    if (tag === "select") return element.multiple || element.size > 1 ? "listbox" : "combobox";
    if (tag === "a" && element.hasAttribute("href")) return "link";
    if (element.isContentEditable && !parentOf(element)?.isContentEditable) return "textbox";
    return TAGS[tag] ?? "";
  }

  function spoken(node) {
    if (node.nodeType === Node.TEXT_NODE) return node.data;
    if (node.nodeType !== Node.ELEMENT_NODE || node.matches(`${FIELDS},script,style`)) return "";
    const { display, visibility } = getComputedStyle(node);
    if (display === "none" || visibility === "hidden" || node.ariaHidden === "true") return "";
    const text = node.ariaLabel || attribute(node, "alt") || content(node);
    return display === "inline" && node.localName !== "br" ? text : ` ${text} `;
  }

  function content(element) {
    const slotted = element.assignedNodes?.({ flatten: true });
    return [...(slotted ?? (element.shadowRoot ?? element).childNodes)].map(spoken).join("");
  }

  function nameOf(element, role) {
    const root = element.getRootNode();
    const labels = attribute(element, "aria-labelledby").split(" ").map((id) => root.getElementById(id));
    const isButton = element.localName === "input" && role === "button";
    const fromContent = reading ? role === "heading" : !ENTRIES.includes(role);
    return (
      tidy(labels.filter(Boolean).map(content).join(" ")) ||
      tidy(element.ariaLabel) ||
      tidy([...(element.labels ?? [])].map(content).join(" ")) ||
      tidy(isButton ? element.alt || element.value || element.type : attribute(element, "alt")) ||
      tidy(element.localName === "table" ? element.caption?.textContent : "") ||
      tidy(fromContent ? content(element) : "") ||
      tidy(attribute(element, "title"))
    );
  }

  // The nearest words on one side, unless another field comes first. A label outranks a hint.
  function beside(node, direction) {
    for (let next = node[direction]; next; next = next[direction]) {
      if (next.matches?.(FIELDS) || next.querySelector?.(FIELDS)) return "";
      if (next.matches?.("button,a[href],label[for]") && next.control !== null) continue;
      const text = tidy(spoken(next));
      if (/[\p{L}\p{N}]/u.test(text)) return text;
    }
    return "";
  }

  function captionOf(element, role) {
    const inline = reading && tidy(element.textContent).match(/^([^:]{1,60}):\s+\S/);
    if (inline) return inline[1];
    let node = element;
    for (let depth = 0; depth < 4 && node && node !== document.body; depth++) {
      const parent = parentOf(node);
      const alone = parent.querySelectorAll(FIELDS).length <= 1;
      const before = () => beside(node, "previousSibling");
      const after = () => beside(node, "nextSibling");
      const text = TOGGLES.includes(role) ? after() || before() : before() || (alone && !reading && after());
      if (text) return text.length <= 80 ? text : "";
      if (!alone) break;
      node = parent;
    }
    return "";
  }

  function piecesOf(element) {
    const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    const pieces = [];
    while (walker.nextNode() && pieces.length < 200) {
      const { data, parentElement } = walker.currentNode;
      if (!data.trim() || parentElement.matches("textarea") || !parentElement.checkVisibility()) continue;
      pieces.push(tidy(data));
      if (parentElement.childElementCount) pieces.push(tidy(parentElement.textContent));
    }
    return [...new Set(pieces)];
  }

  // 2 if a whole text in `element` is the phrase, 1 if the phrase stands among other words.
  function mentions(element, phrase) {
    if (!tidy(element.textContent).normalize().toLowerCase().includes(loose(phrase))) return 0;
    const pieces = piecesOf(element).map(loose);
    if (pieces.includes(loose(phrase))) return 2;
    const escaped = loose(phrase).replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
    const amongWords = new RegExp(`(?<![\\p{L}\\p{N}])${escaped}(?![\\p{L}\\p{N}])`, "u");
    return pieces.some((piece) => amongWords.test(piece)) ? 1 : 0;
  }

  const outline = (element) => [element, ...element.children].map((each) => each.localName).join();
  const isLike = (one, other) =>
    one.matches(ROWS)
      ? other.localName === one.localName
      : one.childElementCount > 1 && one.classList[0] === other.classList[0] && outline(one) === outline(other);

  // How well, and how far up, the control's own row names the phrase. Another row never counts.
  function rowOf(element, phrase) {
    let node = element;
    for (let depth = 0; depth < 8 && node && !node.matches("body,main"); depth++) {
      const strength = mentions(node, phrase);
      if (strength) return [strength, depth];
      const siblings = [...node.parentNode.children].filter((other) => other !== node);
      if (node.matches("tr,[role=row]") || siblings.some((other) => isLike(node, other))) break;
      node = parentOf(node);
    }
    return null;
  }

  function hintsOf(element) {
    const file = attribute(element, "src").match(/([\w-]+)\.\w+$/)?.[1] ?? "";
    const names = [attribute(element, "id"), attribute(element, "name"), file, ...element.classList];
    const words = names.map((name) => tidy(name.replace(/([a-z])([A-Z])/g, "$1 $2").replace(/[-_]/g, " ")));
    return words.filter(Boolean).map((name) => name.toLowerCase());
  }

  function pathOf(element) {
    const parent = element.parentElement;
    if (!parent || element === document.body) return element.localName;
    const place = [...parent.children].filter((each) => each.localName === element.localName).indexOf(element);
    return `${pathOf(parent)}>${CSS.escape(element.localName)}:nth-of-type(${place + 1})`;
  }

  const testIdOf = (element) => TEST_IDS.map((name) => attribute(element, name)).find(Boolean) ?? "";
  const hasPointer = (element) => element && getComputedStyle(element).cursor === "pointer";
  const hasHandler = (element) => element.onclick || attribute(element, "tabindex") === "0";
  const says = (node) => node && node.textContent.length < 400 && phrases.has(loose(node.textContent));
  const isHinted = (element) =>
    phrases.has(loose(testIdOf(element))) ||
    phrases.has(loose(attribute(element, "id"))) ||
    phrases.has(loose(element.ariaLabel ?? attribute(element, "title"))) ||
    ((reading || !element.textContent.trim()) &&
      hintsOf(element).some((hint) => [hint, ...hint.split(" ")].some((word) => phrases.has(word))));

  // An element with no role matters if it invites a click, or if the step's words point at it.
  function isWanted(element) {
    if (request.paths.some((path) => element.matches(path)) || isHinted(element)) return true;
    if (reading) {
      const text = tidy(element.textContent.slice(0, 400));
      const inner = [...element.children].some((child) => tidy(child.textContent) === text);
      return says(element.previousElementSibling) || (!inner && /:\s+\S/.test(text) && phrases.has(loose(text.split(":")[0])));
    }
    if (element.localName === "label" && element.control) return false;
    return hasHandler(element) || (hasPointer(element) && !hasPointer(parentOf(element))) || says(element);
  }

  // What takes the click: a styled checkbox often hides behind its label.
  function handleOf(element, role) {
    const label = TOGGLES.includes(role) && [...(element.labels ?? [])].find(isShown);
    if (label && !(isShown(element) && element.checkVisibility({ opacityProperty: true }))) return label;
    return element.type === "file" || isShown(element) ? element : null;
  }

  function describe(element, role, parent) {
    const name = clip(nameOf(element, role));
    const isField = ENTRIES.includes(role) || TOGGLES.includes(role);
    const rows = request.rows.map((phrase) => [phrase, loose(phrase) && rowOf(element, phrase)]);
    return {
      role: role || (reading || hasPointer(element) || hasHandler(element) ? "generic" : "text"),
      tag: element.localName === "input" ? `input ${element.type}` : element.localName,
      name,
      placeholder: clip(tidy(attribute(element, "placeholder"))),
      caption: reading || (isField && !name) ? captionOf(element, role) : "",
      texts: reading || ENTRIES.includes(role) ? [] : piecesOf(element).slice(0, 20).map(clip),
      test_id: testIdOf(element),
      id: attribute(element, "id"),
      field: attribute(element, "name"),
      href: attribute(element, "href").replace(/^(#|javascript:.*)$/, ""),
      hints: hintsOf(element),
      path: reading || !name ? pathOf(element) : "",
      rows: Object.fromEntries(rows.filter(([, row]) => row)),
      parent,
    };
  }

  const modal = [...document.querySelectorAll("dialog:modal,[aria-modal=true]")].findLast(isShown);
  const roles = reading ? READ : [...ENTRIES, ...PRESSED];
  const seeksRoleless = ["click", "read", "press"].includes(request.kind);
  const indexes = new Map();
  const controls = [];
  const handles = [];
  let chosen = null;
  for (const element of document.body ? descendants(document.body) : []) {
    let role = roleOf(element);
    if (!roles.includes(role)) role = "";
    if (element !== only) {
      if (!role && !(seeksRoleless && isWanted(element))) continue;
      if (controls.length >= LIMIT || element.closest("[inert]")) continue;
      if (parentOf(element).closest("[aria-hidden=true]")) continue;
      if (modal && role !== "option" && element.getRootNode() === document && !modal.contains(element)) continue;
    }
    const handle = handleOf(element, role);
    if (!handle) continue;
    let above = parentOf(element);
    while (above && !indexes.has(above)) above = parentOf(above);
    const parent = indexes.get(above) ?? null;
    const isPart = !role && !reading && ["button", "link"].includes(controls[parent]?.role);
    if (element === only) chosen = isPart ? parent : controls.length;
    if (isPart) continue;
    indexes.set(element, controls.length);
    controls.push(describe(element, role, parent));
    handles.push(handle);
  }
  state.elements = handles;
  return JSON.stringify({ controls, chosen });
}
