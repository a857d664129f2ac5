// One key presses the control that names it in aria-keyshortcuts, and 3 goes to the other answer.
document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const other = document.querySelector("[data-other]");
  if (event.repeat || event.altKey) return; // a held key must not settle the whole queue
  if (target.matches("input, select, textarea")) {
    if (!other?.contains(target)) return;
    if (key === "Escape") target.blur();
    if (key === "Enter" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      other.querySelector("button").click();
    }
  } else if (!event.ctrlKey && !event.metaKey) {
    if (key === "3" && other) {
      event.preventDefault();
      other.querySelector("select, textarea").focus();
    }
    const controls = [...document.querySelectorAll("[aria-keyshortcuts]")];
    controls.find((one) => one.getAttribute("aria-keyshortcuts") === key.toUpperCase())?.click();
  }
});
