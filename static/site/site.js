// The server writes times in this zone (core/time_zones.py). The sign-in page has already named it.
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
if (zone) document.cookie = `darwin_zone=${zone}; path=/; max-age=31536000; samesite=lax`;

// <button data-copy="ID"> copies that element's text.
document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-copy]");
  if (!button) return;
  const source = document.getElementById(button.dataset.copy);
  if (!navigator.clipboard) source.hidden = false;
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

// The server does a repeated press once (core/idempotency.py). A form's stamp says when a press is
// new although the page is not: after Back, or a second after htmx has shown the answer.
let stamps = new WeakMap();
document.addEventListener("formdata", ({ target: form, formData }) => {
  if (!formData.has("csrfmiddlewaretoken")) return;
  if (!stamps.has(form)) stamps.set(form, Date.now());
  formData.set("pressed_at", stamps.get(form));
});
addEventListener("pageshow", ({ persisted }) => {
  if (persisted) stamps = new WeakMap();
});
document.addEventListener("htmx:afterRequest", ({ target, detail }) => {
  const answered = stamps.get(target);
  if (!answered || !detail.xhr.status) return;
  setTimeout(() => stamps.get(target) === answered && stamps.delete(target), 1000);
});

// htmx shows nothing when a request fails. It swaps nothing either, so what was typed is still there.
// A press gets its notice at its form. Whatever loads by itself shares one, until it loads again.
const failures = new Map();
const CAUSES = {
  0: "Darwin cannot be reached. Check your connection.",
  403: "Darwin refused that. Your role or your sign-in may have changed.",
  404: "Darwin no longer has that.",
  413: "That is too large. Choose smaller files.",
};
for (const name of ["htmx:sendError", "htmx:timeout", "htmx:responseError"]) {
  document.addEventListener(name, ({ detail: { elt, xhr, requestConfig } }) => {
    const page = new DOMParser().parseFromString(xhr.responseText, "text/html");
    const cause = page.querySelector("[role=alert]")?.textContent ?? CAUSES[xhr.status];
    const isPress = requestConfig.verb !== "get";
    const outcome = isPress ? "What you entered is still here, so you can try again." : "This page may be out of date.";
    const text = `${cause ?? `Darwin did not answer (error ${xhr.status}).`} ${outcome}`;
    const shared = document.querySelector(".failure.floating");
    const notice = failures.get(elt) ?? (isPress ? null : shared) ?? document.createElement("div");
    notice.className = `notice bad failure ${isPress ? "" : "floating"}`;
    notice.setAttribute("role", "alert");
    if (notice.textContent !== text) notice.textContent = text;
    failures.set(elt, notice);
    if (notice.isConnected) return;
    if (!isPress) return document.body.append(notice);
    if (elt.matches("form")) elt.prepend(notice);
    else elt.before(notice);
    if (requestConfig.triggeringEvent?.type === "submit") notice.scrollIntoView({ block: "nearest" });
  });
}
document.addEventListener("htmx:beforeOnLoad", ({ detail: { elt, xhr } }) => {
  if (xhr.status >= 400) return;
  for (const [source, notice] of failures) {
    if (source !== elt && source.isConnected) continue;
    failures.delete(source);
    if (![...failures.values()].includes(notice)) notice.remove();
  }
});

// When the answer comes between the halves of a double click, the second half meets a new form.
let lastClicked;
document.addEventListener("click", (event) => {
  const button = event.target.closest("button, input");
  const posts = button?.type === "submit" && button.form?.elements.csrfmiddlewaretoken;
  if (event.detail < 2) lastClicked = button;
  else if (posts && button !== lastClicked) event.preventDefault();
});

// A secret is shown in the reply to a form, which a reload would send again.
const shownOnce = document.querySelector("[data-reload-as]");
if (shownOnce) history.replaceState(null, "", shownOnce.dataset.reloadAs);

// On a low screen the sidebar scrolls, and its place is lost with each page.
const here = document.querySelector(".sidebar-links [aria-current]");
if (here) here.parentNode.scrollTop = here.offsetTop - here.parentNode.clientHeight;
const tab = document.querySelector(".workspace-tabs [aria-current]");
if (tab) tab.parentNode.scrollLeft = tab.offsetLeft - tab.parentNode.clientWidth / 2;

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
