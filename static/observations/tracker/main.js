// Darwin's tracker (docs/reference/tracker.md): what people do, never what they read or type.
// Darwin serves it as one script, with each `include` line replaced by that file, so the parts
// share their scope. It must stay within 10,240 bytes gzipped. It is minified as it is served,
// so comments and the names of variables cost nothing, but the names of properties do.
(() => {
  const script = document.currentScript;
  const { fetch } = window;

  // include guards.js

  // A page that loads out of sight keeps nobody waiting.
  let unseen;

  const start = safe(() => {
    unseen ||= document.hidden;
    const { min, max, round } = Math;
    const { now } = Date;
    const after = (ms, action) => setTimeout(safe(action), ms);
    const { key } = script.dataset;
    const [navigation = {}] = performance.getEntriesByType("navigation");

    // include frames.js
    // include storage.js

    // The version's <meta> may come after this script, and nobody has seen a prerendered page.
    if (document.readyState == "loading" || document.prerendering) return;
    if (!root[prefix]) {
      if (framed) return after(100, start); // its page comes first
      // Nor has anybody seen a tab that opened in the background.
      if (document.hidden && !get("session", tab)?.hidden) return;
    }

    // The stub is filled in place, as the application may hold on to it.
    const darwin = window.darwin?.track ? window.darwin : (window.darwin = { q: [] });
    if (!darwin.q) return; // the snippet is on the page twice

    const shared = (root[prefix] ??= { responses: 0 });
    const appVersion =
      snippet.ownerDocument.querySelector("[name=darwin-app-version]")?.content || snippet.dataset.appVersion;

    // include properties.js
    // include errors.js
    // include routes.js
    // include controls.js
    // include ripples.js
    // include api.js
    // include sessions.js
    // include outbox.js
    // include looks.js
    // include forms.js
    // include vitals.js
    // include requests.js
    // include reports.js
    // include submits.js
    // include modules.js
    // include clicks.js
    // include gestures.js
    // include responses.js

    // An older stub has no `variant`. Until the module brings one, everybody gets the control.
    darwin.variant ??= safe((flag) => ((darwin.given ??= {})[flag] = false));

    show(navigation.type == "back_forward");
    for (const name in api) darwin[name] = safe(api[name]);
    for (const [name, values] of darwin.q) darwin[name](...values);
    delete darwin.q;

    if (overlay()) load("main");
    else configure();
  });

  // Starting twice is harmless.
  on("readystatechange prerenderingchange visibilitychange", start, document);
  start();
})();
