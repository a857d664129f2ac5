// <button data-copy="ID"> copies that element's text.
document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-copy]");
  if (!button) return;
  const source = document.getElementById(button.dataset.copy);
  getSelection().selectAllChildren(source);
  // There is no clipboard on plain HTTP away from localhost; the selection still helps.
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  }
});

// <form data-confirm="QUESTION"> asks before it is sent.
document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// A secret is shown in the reply to a form, which a reload would send again.
const shownOnce = document.querySelector("[data-reload-as]");
if (shownOnce) history.replaceState(null, "", shownOnce.dataset.reloadAs);

// On a low screen the sidebar scrolls, and its place is lost with each page.
const here = document.querySelector(".sidebar-links [aria-current]");
if (here) here.parentNode.scrollTop = here.offsetTop - here.parentNode.clientHeight;

// <select data-submit> sends its form as soon as it changes.
document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-submit]")) target.form.requestSubmit();
});

// <button data-toggle aria-expanded> only keeps its state; the stylesheet shows what it opens.
document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-toggle]");
  button?.setAttribute("aria-expanded", button.getAttribute("aria-expanded") !== "true");
});

// Whatever scrolls sideways must be in reach of the keyboard. Safari does not see to that itself.
const scrollers = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    if (target.scrollWidth > target.clientWidth) target.tabIndex = 0;
  }
});
document.addEventListener("htmx:load", () => {
  scrollers.disconnect();
  document.querySelectorAll(".table, .scroll, pre").forEach((box) => scrollers.observe(box));
});
