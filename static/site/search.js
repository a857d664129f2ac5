// The sidebar's search box. Without this script it is a form that opens the page of results.
const box = document.getElementById("finder");
const results = document.getElementById("finder-results");

const options = () => [...results.querySelectorAll("[role=option]")];
const chosen = () => results.querySelector("[aria-selected=true]");

function choose(option) {
  chosen()?.setAttribute("aria-selected", "false");
  box.removeAttribute("aria-activedescendant");
  if (!option) return;
  option.setAttribute("aria-selected", "true");
  option.scrollIntoView({ block: "nearest" });
  box.setAttribute("aria-activedescendant", option.id);
}

function show(isWanted) {
  const isOpen = isWanted && results.childElementCount > 0;
  results.hidden = !isOpen;
  box.setAttribute("aria-expanded", isOpen);
}

function isShortcut({ key, ctrlKey, metaKey, altKey, shiftKey, target }) {
  if (ctrlKey || metaKey) return key?.toLowerCase() === "k" && !altKey && !shiftKey;
  return key === "/" && !target.isContentEditable && !target.closest("input, textarea, select");
}

if (box) {
  box.setAttribute("role", "combobox");
  box.setAttribute("aria-autocomplete", "list");
  box.setAttribute("aria-controls", results.id);
  show(false);

  document.addEventListener("keydown", (event) => {
    if (!isShortcut(event)) return;
    event.preventDefault();
    box.focus();
    box.select();
  });

  box.addEventListener("keydown", (event) => {
    if (event.isComposing) return;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      show(true);
      const all = options();
      const at = chosen() ? all.indexOf(chosen()) + step : Math.min(step, 0);
      choose(all.at(at % all.length));
    } else if (event.key === "Enter" && !results.hidden && chosen()) {
      event.preventDefault();
      chosen().click();
    } else if (event.key === "Escape") {
      if (results.hidden) box.blur();
      show(false);
    }
  });

  // Enter must not open a result of the words before.
  box.addEventListener("input", () => choose(null));
  results.addEventListener("htmx:afterSwap", ({ detail }) => {
    show(document.activeElement === box);
    if (detail.requestConfig.parameters.find === box.value) choose(options()[0]);
  });
  box.addEventListener("focus", () => show(true));
  box.addEventListener("blur", () => show(false));
  results.addEventListener("mousedown", (event) => event.preventDefault()); // keeps the focus
}
